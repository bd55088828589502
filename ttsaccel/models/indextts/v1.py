"""IndexTTS 1.5 and 1.0: the GPT's latents go straight to the vocoder."""

from collections.abc import Iterator
from itertools import groupby

import torch
from torch import Tensor

from ttsaccel.audio.reader import Clip
from ttsaccel.models.family import Family, Features, SegmentState
from ttsaccel.models.gpt import Runtime, SpeechGPT
from ttsaccel.models.indextts import shared
from ttsaccel.models.indextts.folder import ModelFiles
from ttsaccel.models.indextts.nets import ecapa, features
from ttsaccel.options import Options

MELS, LATENTS = 100, 32
SILENCE, MUCH_SILENCE, SHORT_SILENCE = 52, 30, 10  # a code, and two counts of it


def shorten_silence(codes: list[int]) -> list[int]:
    """Upstream cuts every run once there is much in all. A run at either end is always cut here,
    since it meets the next segment's."""
    runs = [list(run) for _, run in groupby(codes)]
    much = codes.count(SILENCE) > MUCH_SILENCE
    for index, run in enumerate(runs):
        if run[0] == SILENCE and (much or index in (0, len(runs) - 1)):
            del run[SHORT_SILENCE:]
    return [code for run in runs for code in run]


def settled(codes: list[int]) -> list[int]:
    """What `shorten_silence` will keep, whatever codes follow."""
    if codes.count(SILENCE) > MUCH_SILENCE:
        return shorten_silence(codes)
    kept: list[int] = []
    for index, (code, group) in enumerate(groupby(codes)):
        run = list(group)
        kept += run[:SHORT_SILENCE] if code == SILENCE else run
        if code == SILENCE and index and len(run) > SHORT_SILENCE:  # later silence decides if it is cut
            break
    return kept


class V1(Family):
    name = "1.5"
    sample_rate = 24000
    codes_per_second = 24000 / 1024
    defaults = Options(temperature=1.0, interval_silence=0)
    wants_hidden_states = True  # no position is skipped, so they are the latents

    def __init__(self, folder: ModelFiles, runtime: Runtime) -> None:
        super().__init__(runtime)
        config = folder.config
        gpt, sound = (folder.weights("gpt.pth"), folder.weights("bigvgan_generator.pth"))
        sizes = shared.gpt_sizes(config, gpt, LATENTS, position_offset=0)
        [speaker] = config.sizes("bigvgan", "speaker_embedding_dim")
        self.text = folder.frontend(sizes)
        self.speaker = shared.clip_encoder(config, gpt, runtime, "", MELS, LATENTS, sizes.width)
        self.ecapa = sound.build(
            lambda: ecapa.Ecapa(MELS, speaker), "speaker_encoder.", self.device, rename=ecapa.NAMES, copy=True
        )
        self.vocoder = shared.vocoder(config, "bigvgan", sound, runtime, sizes.width, speaker)
        self.encoder = gpt.fingerprint("conditioning|perceiver") + sound.fingerprint("speaker_encoder")
        self.weights, self.lookahead = gpt.fingerprint("") + sound.fingerprint(""), self.vocoder.sizes.reach
        self.gpt = SpeechGPT(gpt, sizes, runtime)  # last: its cache is sized from what is left

    def encode_voice(self, clip: Clip) -> Features:
        samples = torch.tensor(clip.samples[: int(self.clip_seconds * clip.rate)])
        mel = features.htk_mel(features.sinc_resample(samples, clip.rate, self.sample_rate)).to(self.device)
        return {"conditioning": self.speaker(mel.mT)[0], "speaker": self.ecapa(mel)}

    def length(self, take: SegmentState) -> int:
        return 1024 * len(shorten_silence(take.codes))

    def parts(self, take: SegmentState) -> Iterator[Tensor]:
        end = 0
        while True:
            codes, latents = (shorten_silence if take.finish_reason else settled)(take.codes), take.hidden_states
            start, end = end, max(end, len(codes) - (0 if take.finish_reason else self.lookahead))
            if latents is None or codes != take.codes[: len(codes)]:
                latents = self.gpt.latents(take.prompt, codes)
            yield self.vocoder(latents[: len(codes)].T[None], take.voice["speaker"].to(self.device), start, end)
