"""`IndexTTS`: the one object that most users need."""

import gc
import hashlib
import secrets
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import count
from typing import Any, Self

import torch

from ttsaccel.accel import Engine, forks
from ttsaccel.accel.cuda_graphs import CAPTURING
from ttsaccel.accel.devices import claimed, pick_device, pick_precision, working_on
from ttsaccel.errors import Error, InputError, UnavailableError
from ttsaccel.models import loader
from ttsaccel.models.family import Family, ModelConfig
from ttsaccel.models.gpt import Runtime
from ttsaccel.tts import asynchronous, synthesis
from ttsaccel.tts.planner import Planner
from ttsaccel.tts.speech import Speech, output_path
from ttsaccel.tts.streaming import Arriving, Stream, StreamRenderer
from ttsaccel.tts.utterance import Utterance, stage_errors
from ttsaccel.tts.validation import check_kept, check_order
from ttsaccel.tts.voice import Voice
from ttsaccel.tts.voice_cache import Source, VoiceCache
from ttsaccel.util import checks, request_warnings
from ttsaccel.util.files import PathLike

Progress = Callable[[int, int], object]


class IndexTTS(Planner):
    """Text and a voice to speech. One instance may be used from many threads.

    model: "2.5", "2", "1.5", "nano", a checkpoint folder or a hub id. By default TTSACCEL_MODEL,
        else ./checkpoints, else IndexTTS-2.5, else (with a warning) nano.
    accel: decode with our engine, or with `transformers.generate`.
    precision: "float32", "float16", "bfloat16" or "int8". "auto" is half precision on a GPU, and
        int8 GPT weights on a CPU.
    backend, cache_bytes: see `ttsaccel.accel.Engine`.
    """

    def __init__(
        self,
        model: PathLike | None = None,
        *,
        accel: bool = True,
        device: str | torch.device | None = None,
        precision: str = "auto",
        backend: str = "auto",
        cache_bytes: int | None = None,
        **unknown: Any,
    ) -> None:
        checks.known_keywords(unknown, ["model", "accel", "device", "precision", "backend", "cache_bytes"])
        checks.flag("accel", accel)
        self.device = pick_device(device)
        self.precision = pick_precision(precision, self.device)
        if not accel:
            asked = {
                "precision='int8'": precision == "int8",
                "backend": backend != "auto",
                "cache_bytes": cache_bytes is not None,
            }
            if any(asked.values()):
                raise InputError(f"{max(asked, key=asked.__getitem__)} needs accel=True.")
            self.precision = self.precision.replace("int8", "float32")
        runtime = Runtime(self.device, self.precision, accel, backend, cache_bytes)
        with stage_errors("Loading the model", runtime.memory_advice), claimed(self.device):
            family = loader.load(model, runtime)
        self._open: VoiceCache | None = VoiceCache(family)
        self._outline = ModelConfig(type(family), family.text, family.gpt.most_codes)
        identity = repr((family.name, family.encoder, family.weights, self.precision, accel))
        self.fingerprint = hashlib.sha256(identity.encode()).hexdigest()[:16]  # of all that decides how it sounds

    def close(self) -> None:
        """Fails what is under way, and frees the model's memory."""
        if forks.refusal(self.device):  # its locks and its memory are the parent's
            return
        if (voices := self._open) is not None:
            self._open = None
            voices.family.gpt.engine.close()
            voices.family.side.close()
            del voices
            with CAPTURING:  # freeing device memory would spoil another model's capture
                gc.collect()
                torch.cuda.empty_cache()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def _voices(self) -> VoiceCache:
        if (voices := self._open) is None:
            raise UnavailableError("This IndexTTS is closed.")
        return voices

    @property
    def _family(self) -> Family:
        return self._voices.family

    @property
    def engine(self) -> Engine | None:
        """None with `accel=False`."""
        engine = self._family.gpt.engine
        return engine if isinstance(engine, Engine) else None

    def voice(self, source: Source = None) -> Voice:
        """From a clip or saved voice's path, bytes, (samples, rate) or a built-in name."""
        with stage_errors("Encoding the voice", self._family.gpt.memory_advice), working_on(self.device):
            return self._voices.get(source)

    def infer(
        self,
        text: str,
        voice: Source = None,
        output: PathLike | None = None,
        *,
        progress: Progress | None = None,
        **options: Any,
    ) -> Speech:
        """Speaks `text`, and saves it if `output` is given.

        `progress(done, total)` counts segments.
        """
        target = None if output is None else output_path(output)
        if target:
            check_kept(target, voice, options.get("emo_audio_prompt"))
        speech = self._speak([text], [voice], options, progress)[0]
        if target:
            speech.save(target)
        return speech

    def infer_batch(
        self,
        texts: Sequence[str],
        voice: Source | list[Source] = None,
        *,
        progress: Progress | None = None,
        **options: Any,
    ) -> list[Speech]:
        """Decodes the texts together, with one voice or a list of one each.

        Each is as `infer` gives it.
        """
        if isinstance(texts, str) or not isinstance(texts, Sequence):
            raise InputError(f"infer_batch takes a list of texts, not {type(texts).__name__}.")
        voices = voice if isinstance(voice, list) else [voice] * len(texts)
        if len(voices) != len(texts):
            raise InputError(f"Got {len(texts)} texts but {len(voices)} voices.")
        return self._speak(texts, voices, options, progress)

    def infer_each(self, calls: Iterable[Mapping[str, Any]]) -> Generator[Speech | Error, None, None]:
        """For each dict of `text`, `voice` and options, in order: its speech, or the error that it alone met.

        It reads ahead only as far as the batch needs. Warnings are left in each speech, and not shown.
        """

        def prepared(call: Mapping[str, Any]) -> Utterance | Error:
            try:
                if not isinstance(call, Mapping):
                    raise InputError(f"infer_each takes dicts, not {type(call).__name__}.")
                options = dict(call)
                return self._utterance(options.pop("text", None), options.pop("voice", None), options)
            except Error as error:
                return error

        return synthesis.speak(self._family, map(prepared, calls))

    def stream(self, text: str | Iterable[str], voice: Source = None, *, exact: bool = False, **options: Any) -> Stream:
        """Speech in chunks, the first while decoding goes on. The text may still be arriving.

        exact: one chunk a segment. Only then do IndexTTS 2 and 2.5 sound just as `infer` does.
        """
        checks.flag("exact", exact)
        if options.get("duration") is not None:
            raise InputError("A stream cannot honour duration, as its length is known only at the end. Use speed.")
        if isinstance(text, str | bytes) or not isinstance(text, Iterable):
            return Stream(StreamRenderer(self._utterance(text, voice, options), exact))
        utterance = self._utterance(text, voice, options, arriving=True)
        return Stream(StreamRenderer(utterance, exact, Arriving(text, self._reader(utterance.options))))

    def astream(
        self, text: str | Iterable[str] | AsyncIterable[str], voice: Source = None, **options: Any
    ) -> AsyncGenerator[Speech, None]:
        """`stream`, for `async for`."""
        return asynchronous.chunks(lambda parts: self.stream(parts, voice, **options), text)

    def _speak(
        self, texts: Sequence[str], sources: list[Source], options: dict[str, Any], progress: Progress | None
    ) -> list[Speech]:
        self._options(options)
        if progress is not None and not callable(progress):
            raise InputError("progress must be a function of (done, total).")
        known: dict[int, Voice] = {}
        utterances = [self._utterance(*pair, options, known=known) for pair in zip(texts, sources, strict=True)]
        total, done = sum(len(utterance.script.pieces) for utterance in utterances), count()
        report = (lambda: progress(next(done), total)) if progress else lambda: None
        report()
        speeches = []
        with closing(synthesis.speak(self._family, utterances, report)) as outcomes:
            for outcome in outcomes:
                if isinstance(outcome, Error):
                    raise outcome
                speeches.append(outcome)
                for message in outcome.warnings:
                    request_warnings.show(message)
        return speeches

    def _utterance(
        self,
        text: Any,
        source: Source,
        given: dict[str, Any],
        arriving: bool = False,
        known: dict[int, Voice] | None = None,  # by the source's id, so that a batch reads each clip once
    ) -> Utterance:
        options, voices = self._options(given), {} if known is None else known
        check_order(text, source)
        seed = secrets.randbits(32) if options.seed is None else int(options.seed)
        utterance = Utterance(self._family, replace(options, seed=seed))
        if not arriving:
            with utterance.stage("text"):
                utterance.script = self._script(text, options)
        with utterance.stage("voice"):
            for clip in [source] if options.emo_audio_prompt is None else [source, options.emo_audio_prompt]:
                voices[id(clip)] = voices.get(id(clip)) or self._voices.get(clip)
        utterance.voice = voices[id(source)].features
        if options.emo_audio_prompt is not None:
            utterance.emotion = voices[id(options.emo_audio_prompt)].features
        if not arriving:
            utterance.condition(text)
        return utterance
