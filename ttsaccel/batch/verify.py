"""Has Whisper listen to takes, and measures how far what it hears is from their text."""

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
RATE, WINDOW = 16000, 30  # Whisper's, in Hz and seconds
BATCH = 8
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
        return processor, WhisperForConditionalGeneration.from_pretrained(source, local_files_only=offline)
    except (OSError, ValueError) as error:
        cause = str(blocked or error).strip().splitlines()[0]
        raise MissingError(f"Cannot load Whisper from {name}; see --verify-model. {cause}") from error


class Transcriber:
    def __init__(self, name: str, device: Any, planner: Planner) -> None:
        self.name, self.planner, self.device = name, planner, pick_device(device)
        self.dtype = torch.float16 if self.device.type == "cuda" else torch.float32
        self.processor, model = load_whisper(name)
        with claimed(self.device):
            self.model = model.to(self.device, self.dtype)

    def judge(self, takes: list[tuple[Row, Take, np.ndarray]]) -> None:
        """Fills in what each take was heard as. A segment at a time, or a long row would hide a lost sentence."""
        heard = self.transcribe(
            (Clip(samples[int(start * take.rate) : int(end * take.rate)], take.rate), language_of(row))
            for row, take, samples in takes
            for start, end, _ in take.segments
        )
        for row, take, _ in takes:
            texts = list(islice(heard, len(take.segments)))
            worst = max(
                self.mismatch(row, spoken, text) for (*_, spoken), text in zip(take.segments, texts, strict=True)
            )
            take.listener, take.heard, take.mismatch = self.name, " ".join(texts), round(worst, 3)

    def transcribe(self, clips: Iterable[tuple[Clip, str]]) -> Iterator[str]:
        source = iter(clips)
        while group := list(islice(source, BATCH)):
            sounds = [resample(clip, RATE) for clip, _ in group]
            # Past its window Whisper moves on by its own timestamps. Each kind has a call, so that neighbours
            # do not change what is heard.
            texts: dict[int, str] = {}
            for long in (False, True):
                if chosen := [i for i, sound in enumerate(sounds) if (len(sound) > WINDOW * RATE) == long]:
                    heard = self._generate([sounds[i] for i in chosen], [group[i][1] for i in chosen], long)
                    texts |= dict(zip(chosen, heard, strict=True))
            yield from (texts[i].strip() for i in range(len(group)))

    def _generate(self, sounds: list[np.ndarray], languages: list[str], long: bool) -> list[str]:
        shape = {"truncation": False, "padding": "longest"} if long else {}
        inputs = self.processor(sounds, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True, **shape)
        known = getattr(self.model.generation_config, "lang_to_id", None)  # English-only models have none
        told = {"language": [name if f"<|{name}|>" in known else "zh" for name in languages]} if known else {}
        try:
            with claimed(self.device):
                tokens = self.model.generate(**inputs.to(self.device, self.dtype), return_timestamps=long, **told).cpu()
        except torch.OutOfMemoryError as error:
            raise SynthesisError("Whisper ran out of memory. Lower cache_bytes, or see --verify-model.") from error
        return self.processor.batch_decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)

    def mismatch(self, row: Row, spoken: str, heard: str) -> float:
        """Whisper writes numbers in digits or in words, so what it heard is also read as the model would."""
        readings = [heard]
        with suppress(InputError), request_warnings.collect([]):
            readings.append(" ".join(self.planner.preview(heard, lang=row.options.get("lang"))))
        wanted = [tags.unmarked(spoken), tags.unmarked(tags.untagged(row.text))]
        return min(distance(letters(text), letters(reading)) for text in wanted for reading in readings)


def retakes(row: Row) -> int:
    """There are none if the user chose the seed, or if a seed changes nothing."""
    fixed = "seed" in row.options or not row.options.get("do_sample", True) or row.options.get("temperature") == 0
    return 0 if fixed else ATTEMPTS - 1


def language_of(row: Row) -> str:
    return row.options.get("lang") or detect(tags.untagged(row.text))


def letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def distance(wanted: str, heard: str) -> float:
    """The share of letters that differ, 0 to 1."""
    longest = max(len(wanted), len(heard), 1)
    if min(len(wanted), len(heard)) < longest / 4:
        return 1
    same = sum(block.size for block in difflib.SequenceMatcher(None, wanted, heard, False).get_matching_blocks())
    return (longest - same) / longest
