"""`IndexTTS`: the one object that most users need."""

import gc
import hashlib
import itertools
import logging
import secrets
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from ttsaccel.accel import Engine, forks
from ttsaccel.accel.cuda_graphs import CAPTURING
from ttsaccel.accel.devices import claimed, pick_device, pick_precision, working_on
from ttsaccel.errors import Error, InputError, UnavailableError
from ttsaccel.models import loader
from ttsaccel.models.aligner import Aligner
from ttsaccel.models.family import Family, ModelConfig
from ttsaccel.models.gpt import Runtime
from ttsaccel.options import SPECS, Options
from ttsaccel.text.glossary import GlossarySource, read_glossary
from ttsaccel.tts import synthesis
from ttsaccel.tts.planner import Planner
from ttsaccel.tts.speech import Speech, output_path
from ttsaccel.tts.stream_input import ArrivingText, Part
from ttsaccel.tts.stream_renderer import StreamRenderer
from ttsaccel.tts.streaming import Stream, async_chunks
from ttsaccel.tts.utterance import Utterance, stage_errors
from ttsaccel.tts.validation import check_order, source_file
from ttsaccel.tts.voice import Voice
from ttsaccel.tts.voice_cache import Source, VoiceCache, open_voice, resolve_voice
from ttsaccel.util import checks, heap, request_warnings
from ttsaccel.util.files import PathLike

logger = logging.getLogger(__name__)

Progress = Callable[[int, int], object]

LOADING_KEYWORDS = ("model", "accel", "device", "precision", "backend", "cache_bytes", "glossary", "aligner")
WARM_UP_CODES = 8


class IndexTTS(Planner):
    """A loaded model, which turns text and a voice into speech. One instance may be used from many threads.

    Args:
        model: "2.5", "2", "1.5", "nano", a checkpoint folder or a hub id. By default it is TTSACCEL_MODEL,
            else ./checkpoints, else IndexTTS-2.5, else (with a warning) nano.
        accel: Whether to decode with our engine. If false, `transformers.generate` decodes.
        device: Such as "cpu" or "cuda:0". By default it is a GPU if there is one.
        precision: "float32", "float16", "bfloat16" or "int8". "auto" is half precision on a GPU, and
            int8 GPT weights on a CPU.
        backend: The engine's kernels; see `ttsaccel.accel.Engine`.
        cache_bytes: The size of the engine's KV cache; see `ttsaccel.accel.Engine`.
        glossary: How to read terms: a mapping from each term to its reading, or the path of a YAML, JSON or CSV file.
        aligner: The folder or hub id of the Whisper model that times words. By default it is TTSACCEL_ALIGNER,
            else openai/whisper-tiny. It is downloaded and loaded when `word_timestamps` is first asked for.

    Attributes:
        device: The device that was chosen.
        precision: The precision that was chosen.
        fingerprint: A hash of all that decides how it sounds: the weights, the precision and `accel`.

    Raises:
        InputError: An argument is unknown or invalid, or needs `accel=True`.
        MissingError: The model, or one of its files, cannot be found or is damaged.
        UnavailableError: The device or backend cannot be used on this machine.
        SynthesisError: Loading failed, for lack of memory perhaps.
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
        glossary: GlossarySource | None = None,
        aligner: PathLike | None = None,
        **unknown: Any,
    ) -> None:
        checks.known_keywords(unknown, LOADING_KEYWORDS)
        checks.flag("accel", accel)
        glossary_entries = read_glossary(glossary)
        self.aligner = Aligner(aligner)
        self.device = pick_device(device)
        self.precision = pick_precision(precision, self.device)
        if not accel:
            _refuse_engine_settings(precision, backend, cache_bytes)
            if self.precision == "int8":  # "auto" chose it, and only the engine has it
                self.precision = "float32"

        runtime = Runtime(self.device, self.precision, accel, backend, cache_bytes)
        with stage_errors("Loading the model", runtime.memory_advice), claimed(self.device):
            family = loader.load(model, runtime)

        self._loaded_family: Family | None = family  # None once closed
        self._voices = VoiceCache()
        super().__init__(ModelConfig(type(family), family.text, family.gpt.most_codes), glossary=glossary_entries)
        self.glossary_file = source_file(glossary)
        identity = repr((family.name, family.encoder, family.weights, self.precision, accel))
        self.fingerprint = hashlib.sha256(identity.encode()).hexdigest()[:16]
        if self.device.type == "cuda":
            self._warm_up()

    def _warm_up(self) -> None:
        """Speak a moment, so that no caller waits for the render thread's library handles and lazily loaded kernels."""
        hum = 0.1 * np.sin(np.arange(self.sample_rate, dtype=np.float32) / 17)
        call = {"text": "Hello.", "voice": (hum, self.sample_rate), "seed": 0, "max_mel_tokens": WARM_UP_CODES}
        [outcome] = self.infer_each([call])
        if isinstance(outcome, Error):  # a real call that meets it too will report it
            logger.debug("The warm-up failed: %s", outcome)

    def close(self) -> None:
        """Fail the calls that are under way, and free the model's memory and threads.

        Later calls raise `UnavailableError`. Closing twice does no harm.
        """
        if forks.refusal(self.device):  # in a forked child, the locks and the memory are the parent's
            return
        family = self._loaded_family
        if family is None:
            return
        self._loaded_family = None
        self._voices = VoiceCache()
        family.gpt.engine.close()
        family.side.close()
        self.aligner.unload()
        del family
        with CAPTURING:  # freeing device memory would spoil another model's graph capture
            gc.collect()
            torch.cuda.empty_cache()
        heap.release_freed_memory()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def family(self) -> Family:
        """The loaded networks, for ttsaccel's other packages. It raises `UnavailableError` once closed."""
        family = self._loaded_family
        if family is None:
            raise UnavailableError("This IndexTTS is closed.")
        return family

    @property
    def engine(self) -> Engine | None:
        """The engine that decodes the speech codes, or None with `accel=False`."""
        engine = self.family.gpt.engine
        return engine if isinstance(engine, Engine) else None

    def voice(self, source: Source = None) -> Voice:
        """Encode a reference clip once, for reuse in later calls.

        Args:
            source: The path of an audio file or saved voice, an audio file's bytes, `(samples, rate)`,
                a `Voice` or a built-in name. Defaults to "alto".

        Returns:
            A `Voice` to pass to `infer` or `stream`, or to save.

        Raises:
            MissingError: The file does not exist.
            InputError: The clip is unreadable, silent or shorter than 0.3 s, or the voice is another model's.
            SynthesisError: Encoding failed.
        """
        family = self.family
        with stage_errors("Encoding the voice", family.gpt.memory_advice), working_on(self.device):
            return resolve_voice(source, family, self._voices)

    def infer(
        self,
        text: str,
        voice: Source = None,
        output: PathLike | None = None,
        *,
        progress: Progress | None = None,
        **options: Any,
    ) -> Speech:
        """Speak a text of any length.

        Args:
            text: What to say.
            voice: Anything that the `voice` method takes. Defaults to "alto".
            output: A file to save the speech in. The format follows its extension.
            progress: Called with the number of segments done and their total, at the start and after each one.
                If it raises, the call stops and raises the same. To stop inside a segment, use `interruptible`.
            **options: Such as `seed`, `speed` and `emo_vector`. `defaults` lists those that this model honours,
                and docs/usage.md describes them. `word_timestamps=True` fills the result's `words`.

        Returns:
            The audio, with its seed, segments and warnings.

        Raises:
            InputError: The text, the voice, the output or an option cannot be used.
            MissingError: The voice's file does not exist.
            SynthesisError: Decoding or rendering failed.
        """
        target = None
        if output is not None:
            target = output_path(output, self.input_files(voice, options))
        [speech] = self._speak([text], [voice], options, progress)
        if target is not None:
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
        """Speak several texts, decoding them together.

        Args:
            texts: What to say.
            voice: One voice for all the texts, or a list with one for each.
            progress: As `infer` takes it. It counts the segments of all the texts.
            **options: The options of `infer`, which apply to every text.

        Returns:
            For each text, the speech that `infer` would give.

        Raises:
            InputError: A text, a voice or an option cannot be used, or the two lists differ in length.
            MissingError: A voice's file does not exist.
            SynthesisError: Decoding or rendering failed for one of the texts.
        """
        if isinstance(texts, str) or not isinstance(texts, Sequence):
            raise InputError(f"infer_batch takes a list of texts, not {type(texts).__name__}.")
        voices = voice if isinstance(voice, list) else [voice] * len(texts)
        if len(voices) != len(texts):
            raise InputError(f"Got {len(texts)} texts but {len(voices)} voices.")
        return self._speak(texts, voices, options, progress)

    def infer_each(self, calls: Iterable[Mapping[str, Any]]) -> Generator[Speech | Error, None, None]:
        """Speak any number of texts, each with its own voice and options. One failure spares the rest.

        Args:
            calls: Dicts of `text`, `voice` and the options of `infer`. They are read only as far ahead as
                the batch needs.

        Returns:
            A generator that yields, for each call in order, its speech or the error that it alone met.
            Warnings are left in each speech, and not shown. Closing the generator cancels the rest.

        Raises:
            UnavailableError: This instance is closed.
        """
        utterances = (self._utterance_or_error(call) for call in calls)
        return synthesis.speak(self.family, utterances)

    def stream(
        self, text: str | Iterable[Part], voice: Source = None, *, exact: bool = False, **options: Any
    ) -> Stream:
        """Speak in chunks, the first of which comes while decoding goes on.

        Args:
            text: What to say, or an iterable of its parts, which may still be arriving. `FLUSH` among them
                says to speak what has come.
            voice: Anything that the `voice` method takes. Defaults to "alto".
            exact: Whether to make each segment one chunk. Only then do IndexTTS 2 and 2.5 sound just as
                they do in `infer`.
            **options: The options of `infer`, except `duration`.

        Returns:
            An iterator of `Speech` chunks. Close it to stop early.

        Raises:
            InputError: The text, the voice or an option cannot be used.
            MissingError: The voice's file does not exist.
        """
        checks.flag("exact", exact)
        if options.get("duration") is not None:
            raise InputError("A stream cannot honour duration, as its length is known only at the end. Use speed.")
        if isinstance(text, str | bytes) or not isinstance(text, Iterable):
            utterance = self.utterance(text, voice, options)
            return Stream(StreamRenderer(utterance, exact))
        utterance = self.utterance(text, voice, options, arriving=True)
        arriving = ArrivingText(text, self.sentence_planner(utterance.options))
        return Stream(StreamRenderer(utterance, exact, arriving))

    def astream(
        self, text: str | Iterable[Part] | AsyncIterable[Part], voice: Source = None, **options: Any
    ) -> AsyncGenerator[Speech, None]:
        """Speak in chunks for `async for`, leaving the event loop free.

        Args:
            text: As `stream` takes it, or an async iterable of its parts.
            voice: Anything that the `voice` method takes. Defaults to "alto".
            **options: The keywords of `stream`.

        Returns:
            An async generator of `Speech` chunks. It raises the errors of `stream` when it is first awaited.
        """
        return async_chunks(lambda parts: self.stream(parts, voice, **options), text)

    def _speak(
        self, texts: Sequence[str], sources: list[Source], options: dict[str, Any], progress: Progress | None
    ) -> list[Speech]:
        self._checked(options)  # refuses bad options even if there are no texts
        if progress is not None and not callable(progress):
            raise InputError("progress must be a function of (done, total).")
        known_voices: dict[int, Voice] = {}
        utterances = [
            self.utterance(text, source, options, known_voices=known_voices)
            for text, source in zip(texts, sources, strict=True)
        ]
        total = sum(len(utterance.script.segments) for utterance in utterances)
        done = itertools.count()

        def report_progress() -> None:
            if progress is not None:
                progress(next(done), total)

        report_progress()
        speeches = []
        with closing(synthesis.speak(self.family, utterances, report_progress)) as outcomes:
            for outcome in outcomes:
                if isinstance(outcome, Error):
                    raise outcome
                speeches.append(outcome)
                for message in outcome.warnings:
                    request_warnings.warn(message)
        return speeches

    def _checked(self, given: dict[str, Any]) -> tuple[Options, bool]:
        """Return a call's options, and its `word_timestamps`. That changes no sound, and so is not one of them."""
        checks.known_keywords(given, [*SPECS, "word_timestamps"])
        options = dict(given)
        wants_words = options.pop("word_timestamps", None)
        if wants_words is not None:
            checks.flag("word_timestamps", wants_words)
        return self.resolve_options(options), bool(wants_words)

    def input_files(self, voice: Source, options: Mapping[str, Any]) -> tuple[Path, ...]:
        """List the files that a call with this voice and these options reads, and so must not write over."""
        files = [source_file(voice), self.glossary_file]
        if options.get("emo_audio_prompt") is not None:
            files.append(source_file(options["emo_audio_prompt"]))
        return tuple(file for file in files if file is not None)

    def _utterance_or_error(self, call: Mapping[str, Any]) -> Utterance | Error:
        if not isinstance(call, Mapping):
            return InputError(f"infer_each takes dicts, not {type(call).__name__}.")
        options = dict(call)
        text = options.pop("text", None)
        source = options.pop("voice", None)
        try:
            return self.utterance(text, source, options)
        except Error as error:
            return error

    def utterance(
        self,
        text: Any,
        source: Source,
        given: dict[str, Any],
        arriving: bool = False,
        known_voices: dict[int, Voice] | None = None,
    ) -> Utterance:
        """Check one call, plan its text and encode its voices.

        Args:
            text: The text.
            source: The voice.
            given: The caller's options.
            arriving: Whether the text comes in parts, which the stream will plan.
            known_voices: Voices by the `id` of their source, so that a batch reads each clip once.
        """
        options, wants_words = self._checked(given)
        check_order(text, source)
        seed = secrets.randbits(32) if options.seed is None else int(options.seed)
        utterance = Utterance(self.family, replace(options, seed=seed))
        utterance.aligner = self.aligner if wants_words else None
        utterance.input_files = self.input_files(source, given)
        voices = {} if known_voices is None else known_voices

        def opened(clip: Source) -> Voice:
            if id(clip) not in voices:
                voices[id(clip)] = open_voice(clip, utterance.family)
            return voices[id(clip)]

        if not arriving:
            with utterance.stage("text"):
                utterance.script = self.script(text, options)
        with utterance.stage("voice"):
            speaker = opened(source)
            emotion = None if options.emo_audio_prompt is None else opened(options.emo_audio_prompt)
            utterance.voice, utterance.emotion = self._voices.for_call(utterance.family, speaker, emotion)
        if not arriving:
            utterance.condition(text)
        return utterance


def _refuse_engine_settings(precision: str, backend: str, cache_bytes: int | None) -> None:
    """With `accel=False` these would have no effect."""
    if precision == "int8":
        raise InputError("precision='int8' needs accel=True.")
    if backend != "auto":
        raise InputError("backend needs accel=True.")
    if cache_bytes is not None:
        raise InputError("cache_bytes needs accel=True.")
