"""What upstream's three model classes have in common: loading, attributes, and the forms of a result."""

import os
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ttsaccel.accel.devices import pick_device
from ttsaccel.audio.writer import SUFFIXES, Writer
from ttsaccel.compat import arguments, generate
from ttsaccel.compat.attributes import ConfigSection, TextNormalizer, TextTokenizer
from ttsaccel.compat.emotion import ModelEmotion
from ttsaccel.errors import NothingToSpeakError
from ttsaccel.models import loader
from ttsaccel.models.indextts import folder
from ttsaccel.options import soften_emotion
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.tts.planner import Planner
from ttsaccel.tts.reloading import ReloadingModel
from ttsaccel.tts.speech import Speech
from ttsaccel.tts.streaming import Stream
from ttsaccel.util import checks
from ttsaccel.util.files import PathLike, atomic, writable

DEFAULT_CONFIG = "checkpoints/config.yaml"
DEFAULT_FOLDER = "checkpoints"
FULL_SCALE = 32767
AUXILIARY_REPOS = {  # by the keys of upstream's `aux_paths`
    "w2v_bert": folder.W2V.repo,
    "semantic_codec": folder.MASKGCT.repo,
    "campplus": folder.CAMPPLUS.repo,
    "bigvgan": folder.BIGVGAN.repo,
}

Outcome = PathLike | tuple[int, np.ndarray] | None
Chunks = Generator[Tensor, None, None]


def choose_model(
    cfg_path: PathLike, model_dir: PathLike, version: str, aux_paths: Mapping[str, PathLike] | None = None
) -> PathLike:
    """Upstream's default folder, where it does not exist, stands for that version on the hub."""
    if model_dir == DEFAULT_FOLDER and not os.path.isdir(DEFAULT_FOLDER):
        return version
    if not os.path.isdir(model_dir):
        return model_dir
    config = Path(model_dir, "config.yaml") if cfg_path == DEFAULT_CONFIG else Path(cfg_path)
    checks.known_keywords(aux_paths or {}, AUXILIARY_REPOS)
    auxiliary = {AUXILIARY_REPOS[name]: Path(path) for name, path in (aux_paths or {}).items()}
    return loader.CustomFolder(model_dir, config, auxiliary)


class UpstreamModel:
    """The base of the classes in `infer`, `infer_v2` and `infer_v2_5`.

    Attributes:
        low_vram: Whether segments are kept short, which lowers the peak of memory. It is a keyword too.
        use_cuda_kernel: Whether the model was loaded on CUDA, where our own kernels run.
        gr_progress: None, or a function that is called as `gr_progress(fraction, desc=text)` while speaking.
    """

    def __init__(self, model: PathLike, device: Any, half: str | None, settings: dict[str, Any]) -> None:
        """`half` is the half precision that was asked for, which only a GPU takes. `settings` go to `IndexTTS`."""
        chosen_device = pick_device(device)
        if half and chosen_device.type == "cuda":
            settings.setdefault("precision", half)
        self.low_vram = bool(settings.pop("low_vram", False))
        self._reloading = ReloadingModel(model, device=chosen_device, **settings)
        self.use_cuda_kernel = self.tts.device.type == "cuda"
        self.gr_progress: Callable[..., object] | None = None
        self.device = str(self.tts.device)
        self.use_fp16 = self.tts.precision == "float16"
        self.use_bf16 = self.tts.precision == "bfloat16"
        self.dtype = getattr(torch, self.tts.precision) if self.use_fp16 or self.use_bf16 else None
        self.stop_mel_token = self.tts.family.gpt.stop

        files = None if self.tts.model == "nano" else loader.open_files(model)
        self.model_dir = str(files.path) if files else "nano"
        self.cfg = ConfigSection(files.config.values if files else {})
        self.model_version = self.cfg.get("version")
        self.glossary_path = os.path.join(self.model_dir, "glossary.yaml")
        self._planner = Planner(self.tts.model_config)  # it outlives the weights
        self.tokenizer = TextTokenizer(self._planner)
        self.normalizer = TextNormalizer(self._planner, Path(self.glossary_path))

    @property
    def tts(self) -> IndexTTS:
        """The `IndexTTS` that does the work. After `unload`, this loads a new one."""
        return self._reloading.load()

    def unload(self) -> None:
        """Free the model's memory until it is next used."""
        self._reloading.unload()

    def to(self, device: Any) -> Self:
        """Leave the GPU, as hosts ask between runs with `to("cpu")`. The next call loads the model on it again.

        Args:
            device: The CPU, or another GPU to load on from now on.

        Returns:
            This model.
        """
        target = pick_device(device)
        if target != self._reloading.settings["device"]:
            self.unload()
        if target.type != "cpu":
            self._reloading.settings["device"] = target
            self.device = str(target)
        return self

    def torch_empty_cache(self) -> None:
        """Does nothing. Freeing device memory could spoil a graph's capture; `unload` frees the model."""

    def _set_gr_progress(self, value: float, desc: str) -> None:
        if self.gr_progress is not None:
            self.gr_progress(value, desc=desc)

    def _keywords(self, given: dict[str, Any]) -> dict[str, Any]:
        config = self._planner.model_config
        return arguments.generation_keywords(given, config.most_codes, config.text.longest, self.low_vram)

    def _target(self, output_path: PathLike | None, voice: Any, keywords: dict[str, Any]) -> Path | None:
        if not output_path:
            return None
        return writable(output_path, [*self.tts.input_files(voice, keywords), self.glossary_path])

    def _speak(self, voice: Any, text: str, output_path: PathLike | None, verbose: bool, **given: Any) -> Outcome:
        def progress(done: int, total: int) -> None:
            self._set_gr_progress(done / max(total, 1), f"speech synthesis {done}/{total}...")

        keywords = self._keywords(given)
        target = self._target(output_path, voice, keywords)
        text = self.normalizer.with_added_terms(text, keywords.get("lang"))
        try:
            speech = generate.infer(self._reloading, text, voice, progress, keywords)
        except NothingToSpeakError:
            return None
        if verbose:
            print(*(segment.text for segment in speech.segments), sep="\n")
            print(", ".join(f"{stage} {seconds:.2f} s" for stage, seconds in speech.timings.items()))
        if target:
            self._save(target, speech.audio)
            return output_path
        return speech.sample_rate, (speech.audio * FULL_SCALE).astype(np.int16)[:, None]

    def _stream(self, voice: Any, text: str, output_path: PathLike | None, verbose: bool, **given: Any) -> Chunks:
        """Each segment and then its silence, as float [1, samples] on the scale of int16."""
        keywords = self._keywords(given)
        target = self._target(output_path, voice, keywords)
        text = self.normalizer.with_added_terms(text, keywords.get("lang"))
        silence = np.zeros(int(self.tts.sample_rate * keywords["interval_silence"] / 1000), np.float32)
        self._set_gr_progress(0, "starting inference...")
        try:
            stream = self._segments(text, voice, keywords | {"interval_silence": 0})
        except NothingToSpeakError:
            return
        parts = []
        with closing(stream):
            for chunk in stream:
                if verbose:
                    print(*(segment.text for segment in chunk.segments), sep="\n")
                if target:
                    parts += [chunk.audio, silence]
                yield torch.from_numpy(chunk.audio * FULL_SCALE)[None]
                yield torch.zeros(1, len(silence))
        if target and parts:
            self._save(target, np.concatenate(parts[:-1]))
        self._set_gr_progress(1, "done")

    def _segments(self, text: str, voice: Any, keywords: dict[str, Any]) -> Stream | Generator[Speech, None, None]:
        """A chunk for each segment. A stream may decode on a thread of its own, which `generate.infer` cannot."""
        own, passed_on = generate.split(keywords)
        if not passed_on:
            return self.tts.stream(text, voice, exact=True, **own)
        speech = generate.infer(self._reloading, text, voice, None, keywords)
        ends = [round(segment.end * speech.sample_rate) for segment in speech.segments]
        parts = zip(np.split(speech.audio, ends[:-1]), speech.segments, strict=True)
        return (replace(speech, audio=audio, segments=[segment]) for audio, segment in parts)

    def _save(self, target: Path, samples: np.ndarray) -> None:
        """A name with no known extension gets WAV."""
        suffix = target.suffix.lower()
        with (
            atomic(target) as file,
            Writer(file, suffix if suffix in SUFFIXES else ".wav", self.tts.sample_rate) as writer,
        ):
            writer.write(samples)


class ExpressiveModel(UpstreamModel):
    """What 2 and 2.5 add."""

    def __init__(self, model: PathLike, device: Any, half: str | None, settings: dict[str, Any]) -> None:
        super().__init__(model, device, half, settings)
        self.qwen_emo = ModelEmotion(self._reloading)
        self.text_process = self.normalizer  # its name on 2.5

    def normalize_emo_vec(self, emo_vector: Sequence[float], apply_bias: bool = True) -> list[float]:
        """Tones eight slider positions down as upstream's web page does, to a sum of at most 0.8."""
        return soften_emotion(emo_vector, biased=apply_bias)

    def _run(
        self,
        voice: Any,
        emotion_clip: Any,
        text: str,
        output_path: PathLike | None,
        verbose: bool,
        streamed: bool,
        **given: Any,
    ) -> Outcome | Chunks:
        self._target(output_path, emotion_clip, {})  # it is an input even where a vector overrides it
        given["interval_silence"] = max(0, given["interval_silence"])
        return (self._stream if streamed else self._speak)(voice, text, output_path, verbose, **given)

    def infer(self, *args: Any, **kwargs: Any) -> Outcome | Chunks:
        raise NotImplementedError

    def infer_generator(self, *args: Any, **kwargs: Any) -> Generator[Any, None, None]:
        """Takes the arguments of `infer`, and yields its chunks, or else its one result."""
        kwargs.pop("quick_streaming_tokens", None)
        result = self.infer(*args, **kwargs)
        if isinstance(result, Generator):
            yield from result
        elif result is not None:
            yield result
