"""Stands for `indextts.infer`: IndexTTS 1.0 and 1.5."""

from typing import Any

from ttsaccel.compat.base import DEFAULT_CONFIG, DEFAULT_FOLDER, Outcome, UpstreamModel, choose_model
from ttsaccel.util.files import PathLike


class IndexTTS(UpstreamModel):
    """IndexTTS 1.5, with upstream's arguments.

    Args:
        cfg_path: The model's config, if it is not `config.yaml` in `model_dir`.
        model_dir: The checkpoint folder, or any other `model` of `ttsaccel.IndexTTS`.
        use_fp16: On a GPU, float16 in place of our default precision.
        device: By default a GPU if there is one.
        use_cuda_kernel: Has no effect: our kernels are always used.
        **settings: Keywords of `ttsaccel.IndexTTS`, such as `precision`.

    Raises:
        MissingError: The model or one of its files is absent or damaged.
    """

    def __init__(
        self,
        cfg_path: PathLike = DEFAULT_CONFIG,
        model_dir: PathLike = DEFAULT_FOLDER,
        use_fp16: bool = True,
        device: Any = None,
        use_cuda_kernel: bool | None = None,
        **settings: Any,
    ) -> None:
        use_fp16 = settings.pop("is_fp16", use_fp16)  # its name when 1.5 was released
        super().__init__(choose_model(cfg_path, model_dir, "1.5"), device, "float16" if use_fp16 else None, settings)

    def infer(
        self,
        audio_prompt: Any,
        text: str,
        output_path: PathLike | None,
        verbose: bool = False,
        max_text_tokens_per_segment: int = 120,
        **generation_kwargs: Any,
    ) -> Outcome:
        """Speak `text` in the voice of the clip `audio_prompt`.

        Args:
            audio_prompt: The reference clip.
            text: What to say.
            output_path: The audio file to write, or None to return the samples.
            verbose: Whether to print the segments and the time of each stage.
            max_text_tokens_per_segment: Longer text is split.
            **generation_kwargs: Sampling settings, and any other keywords of `ttsaccel.IndexTTS.infer`.

        Returns:
            `output_path`, or without one `(rate, samples)`, with int16 samples of shape [count, 1]. None if the text
            has nothing to speak.

        Raises:
            InputError: The clip or an option is bad.
        """
        given = {"max_text_tokens_per_segment": max_text_tokens_per_segment} | generation_kwargs
        return self._speak(audio_prompt, text, output_path, verbose, **given)

    def infer_fast(
        self,
        audio_prompt: Any,
        text: str,
        output_path: PathLike | None,
        verbose: bool = False,
        max_text_tokens_per_segment: int = 100,
        segments_bucket_max_size: int = 4,
        **generation_kwargs: Any,
    ) -> Outcome:
        """As `infer`, which already decodes all segments together. So `segments_bucket_max_size` has no effect."""
        return self.infer(audio_prompt, text, output_path, verbose, max_text_tokens_per_segment, **generation_kwargs)
