"""Piper voices as teachers: speech, and how long each phone lasts in it."""

import json

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download

from ttsaccel.models.nano.phones import MARKS, VOWELS, lexicon

VOICES = ["ljspeech", "john"]  # the vocoder's base voices 0 and 1
DURATIONS = "/Ceil_output_0"  # frames of 256 samples for each input id
# Both voices were trained on espeak's British symbols. Whisper understood them no better with
# AO as ɒ, or with R dropped after vowels.
SOUNDS = """
AA:ɒ AE:a AH:ʌ AO:ɔː AW:aʊ AY:aɪ EH:ɛ ER:ɜː EY:eɪ IH:ɪ IY:iː OW:əʊ OY:ɔɪ UH:ʊ UW:uː
AH0:ə ER0:əɹ IY0:i B:b CH:tʃ D:d DH:ð F:f G:ɡ HH:h JH:dʒ K:k L:l M:m N:n NG:ŋ P:p R:ɹ S:s SH:ʃ
T:t TH:θ V:v W:w Y:j Z:z ZH:ʒ
"""
IPA = dict(pair.split(":") for pair in SOUNDS.split())
BEFORE_R = {"AA": "ɑː", "EH": "eə"}
UNSTRESSED = set(
    """a an the and but or of to in at by for from with as is are was were be been am has have had
    do does can could will would shall should he she it we they you i his her its our their your my
    him them us me that than if""".split()
)


def spell(word: str) -> list[str]:
    """Return the teacher's IPA characters for each phone of a word."""
    if word == "a":
        return ["ɐ"]
    phones = lexicon()[word].split()
    spelt = []
    for phone, following in zip(phones, [*phones[1:], ""], strict=True):
        base = phone.rstrip("012")
        sound = IPA.get(phone, IPA[base])
        if following == "R":
            sound = BEFORE_R.get(base, sound)
        if sound == "ɜː" and following[:2] in VOWELS:
            sound += "ɹ"
        if word not in UNSTRESSED:
            sound = {"1": "ˈ", "2": "ˌ"}.get(phone[-1], "") + sound
        spelt.append(sound)
    return spelt


class Teacher:
    """One of `VOICES`, downloaded on first use, with its duration predictor exposed as an output."""

    def __init__(self, voice: str) -> None:
        name = f"en/en_US/{voice}/medium/en_US-{voice}-medium.onnx"
        model = onnx.load(hf_hub_download("rhasspy/piper-voices", name))
        model.graph.output.append(onnx.ValueInfoProto(name=DURATIONS))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        with open(hf_hub_download("rhasspy/piper-voices", name + ".json"), "rb") as file:
            self.ids = json.load(file)["phoneme_id_map"]

    def speak(self, words: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Speak a sentence.

        Args:
            words: Its words and marks.

        Returns:
            The samples at an RMS of 0.08, and the frames of each id in `corpus.ids_of(words)`.
        """
        pieces = ["^"]
        for word, following in zip(words, [*words[1:], "."], strict=True):
            pieces += [word] if word in MARKS else spell(word)
            if following not in MARKS:
                pieces[-1] += " "
        groups = []
        for piece in pieces:
            group = []
            for char in piece:
                group += [self.ids[char][0], self.ids["_"][0]]  # Piper follows each symbol with a blank
            groups.append(group)
        groups.append(self.ids["$"])
        ids = np.concatenate(groups)[None]
        scales = np.array([0.33, 1.05, 0.3], np.float32)  # noise, length, duration noise
        inputs = {"input": ids, "input_lengths": np.array([ids.size]), "scales": scales}
        audio, frames = self.session.run(["output", DURATIONS], inputs)
        audio = audio.ravel()
        group_starts = np.cumsum([0, *map(len, groups[:-1])])
        durations = np.add.reduceat(frames.ravel(), group_starts).astype(np.int64)
        return audio * (0.08 / audio.std()), durations
