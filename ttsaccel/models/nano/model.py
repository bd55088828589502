"""nano as a model family. The GPT runs on the chosen device; the rest is too small to need it."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ttsaccel.audio.reader import Clip, resample
from ttsaccel.models.checkpoint import Checkpoint, read
from ttsaccel.models.family import Family, Features, SegmentState
from ttsaccel.models.gpt import Runtime, Sizes, SpeechGPT
from ttsaccel.models.nano import timbre
from ttsaccel.models.nano.phones import DATA, TEXT_IDS, Speller
from ttsaccel.models.nano.text import Phones
from ttsaccel.models.nano.vocoder import FRAMES_PER_UNIT, HOP, REACH, UNITS, NanoVocoder
from ttsaccel.options import Options

SIZES = Sizes(
    layers=6,
    width=192,
    heads=3,
    text_ids=TEXT_IDS,
    text_positions=256,
    codes=UNITS + 2,
    code_positions=512,
    conditioning=2,
    position_offset=0,
)


def read_frontend() -> Phones:
    with torch.random.fork_rng(devices=[]):  # building on the meta device takes longer than all this
        speller = Speller().eval()
    speller.load_state_dict(read(DATA / "speller.safetensors"))
    return Phones(speller)


class Nano(Family):
    name = "nano"
    sample_rate = timbre.RATE
    codes_per_second = timbre.RATE / (FRAMES_PER_UNIT * HOP)
    defaults = Options(interval_silence=100)
    lookahead = REACH

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        file = Checkpoint(DATA / "gpt.safetensors")
        self.gpt = SpeechGPT(file, SIZES, runtime)
        self.encoder = file.fingerprint("voice")
        self.weights = file.fingerprint("")
        outputs = SIZES.conditioning * SIZES.width
        self.voice_weight = file.get("voice.weight", outputs, 1 + timbre.BANDS).float()
        self.voice_bias = file.get("voice.bias", outputs).float()
        with torch.random.fork_rng(devices=[]):
            self.vocoder = NanoVocoder().eval()
        self.vocoder.load_state_dict(read(DATA / "vocoder.safetensors"))
        self.text = read_frontend()

    def encode_voice(self, clip: Clip) -> Features:
        samples = resample(clip, self.sample_rate)[: int(self.clip_seconds * self.sample_rate)]
        described = timbre.describe(torch.tensor(samples))
        conditioning = self.voice_weight @ timbre.prompt_features(described) + self.voice_bias
        return {"timbre": described, "conditioning": conditioning.view(SIZES.conditioning, -1)}

    def parts(self, state: SegmentState) -> Iterator[Tensor]:
        end = 0
        while True:
            held_back = 0 if state.finish_reason else REACH
            start = end
            end = max(end, len(state.codes) - held_back)
            units = torch.tensor(state.codes)
            samples = self.vocoder.speak(units, state.voice["timbre"], state.generator(), start, end)
            yield torch.tanh(samples)  # rounds off the rare pulse that would clip
