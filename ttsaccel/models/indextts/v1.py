"""IndexTTS 1.5 and 1.0: the GPT's latents go straight to the vocoder."""

from collections.abc import Iterator
from itertools import groupby

import torch
from torch import Tensor

from ttsaccel.audio.reader import Clip
from ttsaccel.models.family import Family, Features, SegmentState
from ttsaccel.models.gpt import Runtime, SpeechGPT
from ttsaccel.models.indextts import gpu_audio, shared
from ttsaccel.models.indextts.folder import ModelFiles
from ttsaccel.models.indextts.nets import ecapa, features
from ttsaccel.options import Options

MELS = 100
SPEAKER_VECTORS = 32
SAMPLES_PER_CODE = 1024
SILENCE = 52  # the code of silence
MUCH_SILENCE = 30  # with more silent codes than this in a segment, every run of them is cut
SHORT_SILENCE = 10  # the codes that a cut run keeps


def shorten_silence(codes: list[int]) -> list[int]:
    """Cut long runs of silence.

    Upstream cuts every run once there is much silence in all. We also always cut a run at either end, since it
    meets the neighbouring segment's.
    """
    runs = [list(run) for _, run in groupby(codes)]
    has_much = codes.count(SILENCE) > MUCH_SILENCE
    kept = []
    for index, run in enumerate(runs):
        is_at_an_end = index in (0, len(runs) - 1)
        if run[0] == SILENCE and (has_much or is_at_an_end):
            run = run[:SHORT_SILENCE]
        kept += run
    return kept


def settled(codes: list[int]) -> list[int]:
    """Return the codes that `shorten_silence` will keep, whatever codes follow."""
    if codes.count(SILENCE) > MUCH_SILENCE:
        return shorten_silence(codes)
    kept: list[int] = []
    for index, (code, group) in enumerate(groupby(codes)):
        run = list(group)
        if code != SILENCE:
            kept += run
            continue
        kept += run[:SHORT_SILENCE]
        if index > 0 and len(run) > SHORT_SILENCE:  # later silence decides whether the rest is cut
            break
    return kept


class V1(Family):
    name = "1.5"
    sample_rate = 24000
    codes_per_second = sample_rate / SAMPLES_PER_CODE
    defaults = Options(temperature=1.0, interval_silence=0)
    wants_hidden_states = True  # no position is skipped, so they are the latents

    def __init__(self, folder: ModelFiles, runtime: Runtime) -> None:
        super().__init__(runtime)
        config = folder.config
        gpt = folder.weights("gpt.pth")
        bigvgan = folder.weights("bigvgan_generator.pth")
        sizes = shared.gpt_sizes(config, gpt, SPEAKER_VECTORS, position_offset=0)
        embedding_size = config.size("bigvgan.speaker_embedding_dim")

        self.text = folder.frontend(sizes)
        self.speaker = shared.clip_encoder(config, gpt, runtime, "", MELS, SPEAKER_VECTORS, sizes.width)
        self.ecapa = bigvgan.build(
            lambda: ecapa.Ecapa(MELS, embedding_size), "speaker_encoder.", self.device, rename=ecapa.NAMES, copy=True
        )
        self.vocoder = shared.vocoder(config, "bigvgan", bigvgan, runtime, sizes.width, embedding_size)
        self.lookahead = self.vocoder.sizes.reach
        self.encoder = gpt.fingerprint("conditioning|perceiver") + bigvgan.fingerprint("speaker_encoder")
        self.weights = gpt.fingerprint("") + bigvgan.fingerprint("")
        self.gpt = SpeechGPT(gpt, sizes, runtime)  # last: its KV cache is sized from the memory that is left
        gpu_audio.capture({"the vocoder": self.vocoder}, runtime)

    def encode_voice(self, clip: Clip) -> Features:
        samples = torch.tensor(clip.samples[: int(self.clip_seconds * clip.rate)])
        samples = features.sinc_resample(samples, clip.rate, self.sample_rate)
        mel = features.htk_mel(samples).to(self.device)
        return {"conditioning": self.speaker(mel.mT)[0], "speaker": self.ecapa(mel)}

    def length(self, state: SegmentState) -> int:
        return SAMPLES_PER_CODE * len(shorten_silence(state.codes))

    def parts(self, state: SegmentState) -> Iterator[Tensor]:
        end = 0  # the codes that have been vocoded
        while True:
            if state.finish_reason:
                codes = shorten_silence(state.codes)
                held_back = 0
            else:
                codes = settled(state.codes)
                held_back = self.lookahead
            start = end
            end = max(end, len(codes) - held_back)

            latents = state.hidden_states
            silence_was_cut = codes != state.codes[: len(codes)]
            if latents is None or silence_was_cut:
                latents = self.gpt.latents(state.prompt, codes)
            speaker = state.voice["speaker"].to(self.device)
            yield self.vocoder(latents[: len(codes)].T[None], speaker, start, end)
