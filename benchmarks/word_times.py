"""How accurate word times are, or with --time what they cost.

python benchmarks/word_times.py [--aligner FOLDER] [--texts 36]
python benchmarks/word_times.py --time

English is nano's speech, against wav2vec 2.0. Other languages are spliced by espeak-ng, which must be on the path.
"""

import argparse
import random
import time

import numpy as np
from word_references import SPLICED, Case, LetterAligner, chained, english_texts, spliced, stretched, with_pauses

from ttsaccel import IndexTTS
from ttsaccel.audio.reader import Clip
from ttsaccel.models.aligner import Aligner

VOICES = ("alto", "baritone")
ONE_SEGMENT = 180  # nano's most phones


def english_cases(count: int) -> list[Case]:
    tts = IndexTTS("nano")
    reference = LetterAligner()
    calls = [
        {"text": text, "voice": VOICES[index % 2], "seed": index, "max_text_tokens_per_segment": ONE_SEGMENT}
        for index, text in enumerate(english_texts(count))
    ]
    cases = []
    for speech in tts.infer_each(calls):
        if isinstance(speech, Exception):
            raise speech
        rate = speech.sample_rate
        for segment in speech.segments:
            clip = Clip(speech.audio[round(segment.start * rate) : round(segment.end * rate)], rate)
            words = segment.text.split()
            cases.append(Case(clip, words, "en", reference.times(clip, words)))
    return cases


def print_errors(name: str, aligner: Aligner, cases: list[Case]) -> None:
    found = np.concatenate([aligner.times(case.clip, case.words, case.lang) for case in cases])
    errors = 1000 * np.abs(found - np.concatenate([case.times for case in cases]))  # [words, start and end]
    medians, highs = np.percentile(errors, [50, 95], axis=0)
    columns = [f"{median:6.0f} {high:6.0f}" for median, high in zip(medians, highs, strict=True)]
    print(f"{name:28} {len(errors):5} {columns[0]} {columns[1]}", flush=True)


def measure_accuracy(aligner: Aligner, texts: int) -> None:
    cases = {"en": english_cases(texts)}
    cases |= {lang: [spliced(text, lang) for text in spliced_texts] for lang, spliced_texts in SPLICED.items()}
    print(f"Errors of {aligner.name} in ms: the median and the 95th percentile, of starts and then of ends")
    draws = random.Random(0)
    for lang, plain in cases.items():
        print_errors(lang, aligner, plain)
        print_errors(f"{lang}, with long pauses", aligner, [with_pauses(case, draws) for case in plain])
    some = cases["en"][:12]
    print_errors("en, one segment of a minute", aligner, [chained(some)])
    for speed in (0.5, 2):
        print_errors(f"en, at speed {speed}", aligner, [stretched(case, speed) for case in some])


def measure_time(aligner: Aligner) -> None:
    tts = IndexTTS("nano")
    speeches = tts.infer_batch(["Yes.", *english_texts(3)], seed=0, max_text_tokens_per_segment=ONE_SEGMENT)
    clips = [(Clip(speech.audio, speech.sample_rate), speech.segments) for speech in speeches]
    cases = [Case(clip, " ".join(part.text for part in segments).split(), "en", []) for clip, segments in clips]
    cases.append(chained(cases[1:] * 2))
    started = time.perf_counter()
    aligner.load()
    print(f"{aligner.name} in float32 loads in {time.perf_counter() - started:.2f} s. Medians of five runs:")
    for case in cases:
        runs = []
        for _ in range(5):
            wall, cpu = time.perf_counter(), time.process_time()
            aligner.times(case.clip, case.words, case.lang)
            runs.append((time.perf_counter() - wall, time.process_time() - cpu))
        seconds = len(case.clip.samples) / case.clip.rate
        wall, cpu = np.median(runs, axis=0) / seconds
        print(f"{seconds:5.1f} s of speech: real-time factor {wall:.3f}, and {cpu:.3f} in CPU time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--aligner", help="a Whisper model's folder or hub id")
    parser.add_argument("--texts", type=int, default=36, help="of English, up to 50")
    parser.add_argument("--time", action="store_true")
    given = parser.parse_args()
    if given.time:
        measure_time(Aligner(given.aligner))
    else:
        measure_accuracy(Aligner(given.aligner), given.texts)


if __name__ == "__main__":
    main()
