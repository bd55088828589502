"""Speech whose word times are known without our aligner, for `word_times.py`."""

import io
import itertools
import random
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import torch

from ttsaccel.audio.postprocess import PostProcessor
from ttsaccel.audio.reader import Clip, resample

SENTENCES = Path(__file__).parent.parent / "training" / "sentences.txt"
CTC_MODEL = "facebook/wav2vec2-base-960h"
CTC_FRAME = 0.02  # seconds
ESPEAK_VOICES = {"zh": "cmn-latn-pinyin", "ja": "ja", "es": "es"}
# Each unit between spaces is made on its own. espeak-ng cannot read kanji, so their readings follow a slash.
SPLICED = {
    "zh": [
        "今 天 的 天 气 很 好， 我 们 一 起 去 公 园 散 步 吧。",
        "请 把 窗 户 打 开， 房 间 里 有 一 点 热。",
        "火 车 因 为 下 雪 晚 到 了 半 个 小 时。",
        "我 妹 妹 下 个 星 期 要 来 看 我 们。 她 在 北 京 上 大 学。",
        "这 家 商 店 的 面 包 又 便 宜 又 好 吃。",
        "他 忘 了 带 钥 匙， 只 好 在 门 外 等 着。",
        "你 能 告 诉 我 图 书 馆 在 哪 里 吗？ 谢 谢 你 的 帮 助。",
        "孩 子 们 在 花 园 里 一 直 玩 到 天 黑。",
    ],
    "ja": [
        "今日/きょう は/わ 天/てん 気/き が いい です。 公/こう 園/えん に 行/い き ま しょう。",
        "窓/まど を/お 開/あ け て く だ さ い。",
        "電/でん 車/しゃ は/わ 雪/ゆき で 遅/おく れ ま し た。",
        "来/らい 週/しゅう、 妹/いもうと が 家/うち に 来/き ま す。",
        "こ の 店/みせ の パン は/わ 安/やす く て お い し い で す。",
        "彼/かれ は/わ 鍵/かぎ を/お 忘/わす れ て、 外/そと で 待/ま ち ま し た。",
        "図/と 書/しょ 館/かん は/わ ど こ で す か。 あ り が とう ご ざ い ま す。",
        "子/こ 供/ども た ち は/わ 庭/にわ で 遊/あそ び ま し た。",
    ],
    "es": [
        "Hoy hace muy buen tiempo, así que vamos a pasear por el parque.",
        "Por favor, abre la ventana. Hace mucho calor en esta habitación.",
        "El tren llegó tarde por culpa de la nieve.",
        "Mi hermana viene a vernos la semana que viene. Estudia medicina en Madrid.",
        "El pan de esta tienda es barato y muy bueno.",
        "Olvidó las llaves, y tuvo que esperar en la calle.",
        "¿Puede decirme dónde está la biblioteca? Muchas gracias por su ayuda.",
        "Los niños jugaron en el jardín hasta que se hizo de noche.",
    ],
}

Times = list[tuple[float, float]]


class Case(NamedTuple):
    """One segment's sound, its spoken words, and when each truly starts and ends."""

    clip: Clip
    words: list[str]
    lang: str
    times: Times


def english_texts(count: int) -> list[str]:
    """Texts of one to three sentences."""
    sentences = iter(SENTENCES.read_text(encoding="utf-8").splitlines())
    return [" ".join(next(sentences) for _ in range(1 + index % 3)) for index in range(count)]


class LetterAligner:
    """Forced alignment of English by wav2vec 2.0's letters. It shares no model or code with ours."""

    def __init__(self) -> None:
        from transformers import Wav2Vec2CTCTokenizer, Wav2Vec2ForCTC

        self.model = Wav2Vec2ForCTC.from_pretrained(CTC_MODEL)
        self.letters = Wav2Vec2CTCTokenizer.from_pretrained(CTC_MODEL).get_vocab()

    def times(self, clip: Clip, words: list[str]) -> Times:
        """A word lasts from the first frame of its first letter to the last frame of its last."""
        samples = torch.tensor(resample(clip, 16000))
        with torch.inference_mode():
            logits = self.model(((samples - samples.mean()) / samples.std())[None]).logits[0]
        labels = [0]  # a blank before and after each letter
        owners = [-1]
        for index, word in enumerate(words):
            for letter in re.sub("[^A-Z']", "", word.upper()) + "|":
                labels += [self.letters[letter], 0]
                owners += [-1 if letter == "|" else index, -1]
        owner_of_frame = np.array(owners)[ctc_path(logits.log_softmax(-1).numpy(), np.array(labels))]
        frames = [np.flatnonzero(owner_of_frame == index) for index in range(len(words))]
        return [(own[0] * CTC_FRAME, (own[-1] + 1) * CTC_FRAME) for own in frames]


def ctc_path(logprobs: np.ndarray, labels: np.ndarray) -> list[int]:
    """Return the place in `labels` of each frame, on the likeliest path."""
    may_skip_blank = labels != np.roll(labels, 2)
    best = np.full(len(labels), -np.inf)
    best[0] = 0
    moves = []
    for frame in logprobs:
        padded = np.r_[-np.inf, -np.inf, best]
        choices = np.stack([best, padded[1:-1], np.where(may_skip_blank, padded[:-2], -np.inf)])
        moves.append(choices.argmax(0))
        best = choices.max(0) + frame[labels]
    place = len(labels) - 4 + int(best[-4:].argmax())  # the last word's "|" is optional
    path = []
    for move in reversed(moves):
        path.append(place)
        place -= move[place]
    return path[::-1]


def with_pauses(case: Case, draws: random.Random) -> Case:
    """Put 0.3 to 1.5 s of faint noise after each word that has a mark, and in one place that has none."""
    samples, rate = case.clip
    unmarked = draws.randrange(len(case.words) - 1)
    pieces = []
    times = []
    taken = 0
    added = 0.0
    for index, (start, end) in enumerate(case.times):
        times.append((start + added, end + added))
        if index + 1 < len(case.words) and (index == unmarked or not case.words[index][-1].isalnum()):
            join = round((end + case.times[index + 1][0]) / 2 * rate)
            length = round(draws.uniform(0.3, 1.5) * rate)
            pieces += [samples[taken:join], np.random.default_rng(index).normal(0, 3e-4, length)]
            taken = join
            added += length / rate
    audio = np.concatenate([*pieces, samples[taken:]]).astype(np.float32)
    return case._replace(clip=Clip(audio, rate), times=times)


def stretched(case: Case, speed: float) -> Case:
    """Change the speed, as `speed` does on nano and 1.5."""
    samples = PostProcessor(case.clip.rate, speed)(case.clip.samples, last=True)
    times = [(start / speed, end / speed) for start, end in case.times]
    return case._replace(clip=Clip(samples, case.clip.rate), times=times)


def chained(cases: list[Case]) -> Case:
    """Join cases into one long segment."""
    rate = cases[0].clip.rate
    times = []
    offset = 0.0
    for case in cases:
        times += [(start + offset, end + offset) for start, end in case.times]
        offset += len(case.clip.samples) / rate
    samples = np.concatenate([case.clip.samples for case in cases])
    return Case(Clip(samples, rate), [word for case in cases for word in case.words], cases[0].lang, times)


def spliced(text: str, lang: str) -> Case:
    """Have espeak-ng say each unit alone, and join them with no gap."""
    words = []
    sounds = []
    for unit in text.split():
        words.append(re.sub(r"/\w+", "", unit))
        command = [
            "espeak-ng",
            "-v",
            ESPEAK_VOICES[lang],
            "-z",
            "--stdout",
            unit.rpartition("/")[2].strip("¿?？.。,，、"),
        ]
        wav = subprocess.run(command, capture_output=True, check=True).stdout
        samples, rate = soundfile.read(io.BytesIO(wav), dtype="float32")
        audible = np.flatnonzero(np.abs(samples) > 0.01)
        sounds.append(samples[audible[0] : audible[-1]])
    joins = np.cumsum([0, *map(len, sounds)]) / rate
    return Case(Clip(np.concatenate(sounds), rate), words, lang, list(itertools.pairwise(joins)))
