"""Stands for `indextts.infer_v2`: IndexTTS 2."""

from collections.abc import Sequence
from typing import Any

from ttsaccel.compat.arguments import emotion_keywords
from ttsaccel.compat.base import DEFAULT_CONFIG, DEFAULT_FOLDER, Chunks, ExpressiveModel, Outcome, choose_model
from ttsaccel.compat.emotion import QwenEmotion
from ttsaccel.util.files import PathLike

__all__ = ["IndexTTS2", "QwenEmotion"]


class IndexTTS2(ExpressiveModel):
    """IndexTTS 2, with upstream's arguments. They are those of `infer_v2_5.IndexTTS2`, but for these two.

    Args:
        use_fp16: On a GPU, float16 in place of our default precision.
        aux_paths: Where auxiliary models are, if not in the usual places: the folders "w2v_bert" and "bigvgan", and
            the files "semantic_codec" and "campplus".

    Raises:
        MissingError: The model or one of its files is absent or damaged.
    """

    def __init__(
        self,
        cfg_path: PathLike = DEFAULT_CONFIG,
        model_dir: PathLike = DEFAULT_FOLDER,
        use_fp16: bool = False,
        device: Any = None,
        use_cuda_kernel: bool | None = None,
        use_deepspeed: bool = False,
        use_accel: bool = False,
        use_torch_compile: bool = False,
        use_qwen_emo: bool = True,
        aux_paths: dict[str, str] | None = None,
        **settings: Any,
    ) -> None:
        use_fp16 = settings.pop("is_fp16", use_fp16)  # its name when 2 was released
        model = choose_model(cfg_path, model_dir, "2", aux_paths)
        super().__init__(model, device, "float16" if use_fp16 else None, settings)

    def infer(
        self,
        spk_audio_prompt: Any,
        text: str,
        output_path: PathLike | None,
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
        **generation_kwargs: Any,
    ) -> Outcome | Chunks:
        """As `infer_v2_5.IndexTTS2.infer`, with the language detected."""
        given = {"interval_silence": interval_silence, "max_text_tokens_per_segment": max_text_tokens_per_segment}
        given |= emotion_keywords(emo_audio_prompt, emo_alpha, emo_vector, use_emo_text, emo_text, use_random)
        given |= generation_kwargs
        return self._run(spk_audio_prompt, emo_audio_prompt, text, output_path, verbose, stream_return, **given)
