"""Stands for `indextts.infer_v2_5`: IndexTTS 2.5."""

from collections.abc import Sequence
from typing import Any

from ttsaccel.compat.arguments import emotion_keywords
from ttsaccel.compat.base import DEFAULT_CONFIG, DEFAULT_FOLDER, Chunks, ExpressiveModel, Outcome, choose_model
from ttsaccel.compat.emotion import QwenEmotion
from ttsaccel.util.files import PathLike

__all__ = ["IndexTTS2", "QwenEmotion"]


class IndexTTS2(ExpressiveModel):
    """IndexTTS 2.5, with upstream's arguments.

    Args:
        cfg_path: The model's config, if it is not `config.yaml` in `model_dir`.
        model_dir: The checkpoint folder, or any other `model` of `ttsaccel.IndexTTS`.
        use_bf16: On a GPU, bfloat16 in place of our default precision.
        device: By default a GPU if there is one.
        use_cuda_kernel: Has no effect, like `use_deepspeed`, `use_accel` and `use_torch_compile`: our engine is
            always used.
        use_qwen_emo: Has no effect: the model behind `use_emo_text` loads on first use.
        **settings: Keywords of `ttsaccel.IndexTTS`, such as `precision`.

    Raises:
        MissingError: The model or one of its files is absent or damaged.
    """

    def __init__(
        self,
        cfg_path: PathLike = DEFAULT_CONFIG,
        model_dir: PathLike = DEFAULT_FOLDER,
        use_bf16: bool = False,
        device: Any = None,
        use_cuda_kernel: bool | None = None,
        use_deepspeed: bool = False,
        use_accel: bool = False,
        use_torch_compile: bool = False,
        use_qwen_emo: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(choose_model(cfg_path, model_dir, "2.5"), device, "bfloat16" if use_bf16 else None, settings)

    def infer(
        self,
        spk_audio_prompt: Any,
        text: str,
        output_path: PathLike | None,
        lang: str | None,
        emo_audio_prompt: Any = None,
        emo_alpha: float = 1.0,
        emo_vector: Sequence[float] | None = None,
        use_emo_text: bool = False,
        emo_text: str | None = None,
        use_random: bool = False,
        interval_silence: float = 200,
        verbose: bool = False,
        max_text_tokens_per_segment: int = 120,
        stream_return: bool = False,
        more_segment_before: int = 0,
        duration_factor: float = 1.0,
        text_normalization: bool = True,
        **generation_kwargs: Any,
    ) -> Outcome | Chunks:
        """Speak `text` in the voice of the clip `spk_audio_prompt`.

        The arguments mean what those of `ttsaccel.IndexTTS.infer` do, and its other keywords may be added.
        `more_segment_before` has no effect.

        Returns:
            `output_path`, or without one `(rate, samples)`, with int16 samples of shape [count, 1]. None if the text
            has nothing to speak. With `stream_return`, a generator of each segment and then its silence, as float
            tensors of shape [1, count] on the scale of int16.

        Raises:
            InputError: A clip or an option is bad.
        """
        given = {
            "lang": lang.lower() if lang else None,
            "interval_silence": interval_silence,
            "max_text_tokens_per_segment": max_text_tokens_per_segment,
            "duration_factor": duration_factor,
            "text_normalization": bool(text_normalization),
        }
        given |= emotion_keywords(emo_audio_prompt, emo_alpha, emo_vector, use_emo_text, emo_text, use_random)
        given |= generation_kwargs
        return self._run(spk_audio_prompt, emo_audio_prompt, text, output_path, verbose, stream_return, **given)

    def split_text_by_tokens(self, text: str, max_tokens: int, lang_prefix: str = "") -> list[str]:
        """Split a text as `infer` would.

        Args:
            text: What to say.
            max_tokens: The most tokens in a segment.
            lang_prefix: A language's token, such as `<|en|>`. Without one, the language is detected.

        Returns:
            The segments, as they would be spoken.

        Raises:
            InputError: The text, the limit or the language cannot be used.
        """
        lang = lang_prefix.strip("<|> ") or None
        return self.tts.preview(text, lang=lang, max_text_tokens_per_segment=int(max_tokens))
