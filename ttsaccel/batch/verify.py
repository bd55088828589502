"""Transcribes takes with Whisper, and measures how far each transcript is from its text."""

import difflib
import os
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import torch

from ttsaccel.accel.devices import claimed, pick_device
from ttsaccel.audio.reader import Clip, resample
from ttsaccel.batch.readers import tags
from ttsaccel.batch.rows import Row
from ttsaccel.batch.store.takes import Take
from ttsaccel.errors import InputError, MissingError, SynthesisError
from ttsaccel.models.indextts import hub
from ttsaccel.text.language import detect
from ttsaccel.tts.planner import Planner
from ttsaccel.util import request_warnings

MOST_MISMATCH = 0.2  # of a segment's letters
RATE = 16000  # Whisper's, in Hz
WINDOW = 30  # seconds that Whisper reads at once
BATCH = 8  # clips
ATTEMPTS = 3  # takes of a row that is heard as something else


def load_whisper(name: str) -> tuple[Any, Any]:
    """Loads the processor and the model. If the hub is blocked, only its cache is read.

    Args:
        name: A folder or a hub id.

    Returns:
        The processor, and the model on the CPU.

    Raises:
        MissingError: It is neither on this machine nor to be had from the hub.
    """
    from huggingface_hub.utils import validate_repo_id
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    source = os.path.expanduser(name)
    blocked: hub.DownloadError | None = None
    try:
        if not os.path.isdir(source):
            validate_repo_id(source)
            try:
                hub.probe(source)
            except hub.DownloadError as error:
                blocked = error
        offline = blocked is not None  # or transformers would retry for minutes, even for a file that it has
        processor = WhisperProcessor.from_pretrained(source, local_files_only=offline)
        model = WhisperForConditionalGeneration.from_pretrained(source, local_files_only=offline)
        return processor, model
    except (OSError, ValueError) as error:
        cause = str(blocked or error).strip().splitlines()[0]
        raise MissingError(f"Cannot load Whisper from {name}; see --verify-model. {cause}") from error


class Transcriber:
    """A loaded Whisper model.

    Args:
        name: Its folder or hub id.
        device: Where it runs. None picks the best there is.
        planner: The text front end of the model that spoke.

    Raises:
        MissingError: Whisper cannot be loaded.
    """

    def __init__(self, name: str, device: Any, planner: Planner) -> None:
        self.name = name
        self.planner = planner
        self.device = pick_device(device)
        self.dtype = torch.float16 if self.device.type == "cuda" else torch.float32
        self.processor, model = load_whisper(name)
        with claimed(self.device):
            self.model = model.to(self.device, self.dtype)

    def judge(self, recordings: list[tuple[Row, Take, np.ndarray]]) -> None:
        """Fill in each take's `listener`, `heard` and `mismatch`.

        Segments are compared one at a time, or a long row would hide a lost sentence.

        Args:
            recordings: Each take, with its row and its samples.
        """
        clips = []
        for row, take, samples in recordings:
            for start, end, _ in take.segments:
                segment_samples = samples[int(start * take.rate) : int(end * take.rate)]
                clips.append((Clip(segment_samples, take.rate), language_of(row)))
        all_transcripts = self.transcribe(clips)
        for row, take, _ in recordings:
            transcripts = list(islice(all_transcripts, len(take.segments)))
            mismatches = [
                self.mismatch(row, spoken, transcript)
                for (_, _, spoken), transcript in zip(take.segments, transcripts, strict=True)
            ]
            take.listener = self.name
            take.heard = " ".join(transcripts)
            take.mismatch = round(max(mismatches), 3)

    def transcribe(self, clips: Iterable[tuple[Clip, str]]) -> Iterator[str]:
        """Transcribe clips in batches.

        Args:
            clips: Each clip, with its language.

        Returns:
            The transcripts, in order.

        Raises:
            SynthesisError: The device ran out of memory.
        """
        remaining = iter(clips)
        while True:
            group = list(islice(remaining, BATCH))
            if not group:
                return
            yield from self._transcribe_batch(group)

    def _transcribe_batch(self, clips: list[tuple[Clip, str]]) -> list[str]:
        sounds = [resample(clip, RATE) for clip, _ in clips]
        languages = [language for _, language in clips]
        is_long = [len(sound) > WINDOW * RATE for sound in sounds]
        transcripts = [""] * len(clips)
        # Past its window Whisper moves on by its own timestamps. Long and short clips each have a call, so that
        # neighbours do not change what is heard.
        for long_form in (False, True):
            indices = [index for index in range(len(clips)) if is_long[index] == long_form]
            if not indices:
                continue
            chosen_sounds = [sounds[index] for index in indices]
            chosen_languages = [languages[index] for index in indices]
            texts = self._generate(chosen_sounds, chosen_languages, long_form)
            for index, text in zip(indices, texts, strict=True):
                transcripts[index] = text.strip()
        return transcripts

    def _generate(self, sounds: list[np.ndarray], languages: list[str], long_form: bool) -> list[str]:
        padding = {"truncation": False, "padding": "longest"} if long_form else {}
        inputs = self.processor(sounds, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True, **padding)
        options: dict[str, Any] = {"return_timestamps": long_form}
        known = getattr(self.model.generation_config, "lang_to_id", None)  # English-only models have none
        if known:
            options["language"] = [name if f"<|{name}|>" in known else "zh" for name in languages]
        try:
            with claimed(self.device):
                tokens = self.model.generate(**inputs.to(self.device, self.dtype), **options).cpu()
        except torch.OutOfMemoryError as error:
            raise SynthesisError("Whisper ran out of memory. Lower cache_bytes, or see --verify-model.") from error
        return self.processor.batch_decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)

    def mismatch(self, row: Row, spoken: str, heard: str) -> float:
        """Return the share of a segment's letters that its transcript gets wrong.

        Whisper writes numbers in digits or in words, so the transcript is also read as the model would read it.
        """
        readings = [heard]
        with suppress(InputError), request_warnings.collect([]):
            normalized = self.planner.preview(heard, lang=row.options.get("lang"))
            readings.append(" ".join(normalized))
        texts = [tags.unmarked(spoken), tags.unmarked(tags.untagged(row.text))]
        return min(distance(letters(text), letters(reading)) for text in texts for reading in readings)


def retries_allowed(row: Row) -> int:
    """There are none if the user chose the seed or the take, or if a seed changes nothing."""
    if "seed" in row.options or row.take > 1 or is_greedy(row):
        return 0
    return ATTEMPTS - 1


def is_greedy(row: Row) -> bool:
    """Return whether the row is decoded without sampling."""
    return not row.options.get("do_sample", True) or row.options.get("temperature") == 0


def language_of(row: Row) -> str:
    return row.options.get("lang") or detect(tags.untagged(row.text))


def letters(text: str) -> str:
    """Return a text's letters and digits, without case or accents."""
    decomposed = unicodedata.normalize("NFKD", text).casefold()
    return "".join(character for character in decomposed if character.isalnum())


def distance(wanted: str, heard: str) -> float:
    """Return the share of letters that differ, 0 to 1."""
    longest = max(len(wanted), len(heard), 1)
    if min(len(wanted), len(heard)) < longest / 4:
        return 1
    matcher = difflib.SequenceMatcher(None, wanted, heard, autojunk=False)
    same = sum(block.size for block in matcher.get_matching_blocks())
    return (longest - same) / longest
