"""What IndexTTS 2 and 2.5 share: semantic features, flow matching to a mel, and a vocoder."""

import math
from collections.abc import Iterator
from itertools import groupby

import torch
from torch import Tensor

from ttsaccel.audio.reader import Clip, resample
from ttsaccel.models.checkpoint import Checkpoint
from ttsaccel.models.family import Family, Features, SegmentState
from ttsaccel.models.gpt import Runtime, Sizes, SpeechGPT
from ttsaccel.models.indextts import flow_prompt, semantic, shared
from ttsaccel.models.indextts import folder as files
from ttsaccel.models.indextts.config import Config
from ttsaccel.models.indextts.emotion import Emotion
from ttsaccel.models.indextts.folder import ModelFiles
from ttsaccel.models.indextts.nets import campplus, features, flow
from ttsaccel.models.indextts.nets.solver import FlowInput
from ttsaccel.options import Options

MELS = 80
FLOW_BATCH = 4  # segments
MEL_FRAMES_PER_FEATURE = 1.72
FEATURES_PER_SECOND, HOP = 50, 256
UNSETTLED = 24  # mel frames at a stream's end, made without knowing what follows, and made again next time
CARRIED = 128  # mel frames, 1.5 s, of a stream's own speech in the prompt of its next chunk


def flow_sizes(config: Config) -> flow.FlowSizes:
    config.expect(
        "s2mel.DiT", final_layer_type="wavenet", is_causal=False, long_skip_connection=True,
        uvit_skip_connection=True,
        style_condition=True, time_as_token=False, style_as_token=False,
        zero_prompt_speech_token=False,
    )  # fmt: skip
    config.expect("s2mel.wavenet", dilation_rate=1)
    config.expect("s2mel.length_regulator", is_discrete=False, vector_quantize=False, f0_condition=False)
    config.expect("s2mel.preprocess_params", sr=22050)
    config.expect(
        "s2mel.preprocess_params.spect_params",
        n_fft=1024,
        win_length=1024,
        hop_length=256,
        n_mels=MELS,
        fmin=0,
        fmax="None",
    )
    keys = (
        "DiT.content_dim style_encoder.dim DiT.hidden_dim DiT.num_heads DiT.depth "
        "wavenet.num_layers wavenet.kernel_size"
    )
    names = "content style width heads depth wavenet_depth wavenet_kernel".split()
    return flow.FlowSizes(mels=MELS, **dict(zip(names, config.sizes("s2mel", keys), strict=True)))


def continuation(whole: FlowInput, mel: Tensor) -> FlowInput:
    """What is left of `whole` once `mel`, [1, mels, frames], has been made.

    Only the end of `mel` joins the reference in the prompt, so that a late chunk costs no more than an early one.
    """
    reference = whole.prompt.shape[2]
    made = mel.shape[2]
    dropped = max(0, made - CARRIED)
    return FlowInput(
        content=torch.cat([whole.content[:, :reference], whole.content[:, reference + dropped :]], 1),
        prompt=torch.cat([whole.prompt, mel[..., dropped:]], 2),
        style=whole.style,
        noise=whole.noise[..., made:],
    )


class FlowFamily(Family):
    sample_rate = 22050
    clip_seconds = 15
    refused = ()
    sets_speed = True
    first_chunk = 0.4  # it must outlast the next chunk's pass of the flow model
    chunk_growth = 4  # every chunk costs a pass over the whole reference, so they must be few
    speaker_vectors: int
    codec_file: str | files.Auxiliary
    suffix: Tensor  # two vectors that follow the speaker's

    def __init__(self, folder: ModelFiles, runtime: Runtime) -> None:
        super().__init__(runtime)
        config = folder.config
        gpt, s2mel = folder.weights("gpt.pth"), folder.weights("s2mel.pth")
        sizes, shapes = (shared.gpt_sizes(config, gpt, self.speaker_vectors + 2, position_offset=1), flow_sizes(config))
        self.text = folder.frontend(sizes)
        self.load_own(folder, runtime, gpt, s2mel, sizes, shapes.style)
        self.emotion = Emotion(folder, gpt, runtime, sizes.width, shapes.style)
        self.semantic = semantic.Semantic(folder, runtime)
        self.campplus = folder.weights(files.CAMPPLUS).build(
            lambda: campplus.CamPlus(shapes.style), "", self.device, rename=campplus.NAMES
        )
        where = (self.device, shared.audio_dtype(runtime))
        depth = len(config.get("s2mel.length_regulator.sampling_ratios"))
        self.regulator = s2mel.build(
            lambda: flow.LengthRegulator(semantic.WIDTH, shapes.content, depth), "length_regulator.", *where
        )
        self.flow = shared.flow_solver(shapes, s2mel, runtime)
        self.render_batch = FLOW_BATCH if self.overlaps else 1  # on a CPU one segment fills the cores
        self.vocoder = shared.vocoder(
            folder.settings(files.BIGVGAN_CONFIG), "", folder.weights(files.BIGVGAN), runtime, MELS
        )
        heard = (folder.weights(file) for file in (files.W2V, "wav2vec2bert_stats.pt", files.CAMPPLUS, self.codec_file))
        own = gpt.fingerprint("conditioning|perceiver|emo|spk") + s2mel.fingerprint("length_regulator")
        self.encoder = own + "".join(file.fingerprint("") for file in heard)
        others = (folder.weights(file) for file in (files.BIGVGAN, "feat1.pt", "feat2.pt"))
        self.weights = "".join(file.fingerprint("") for file in (gpt, s2mel, *others))
        trail = (UNSETTLED + self.vocoder.sizes.reach) * HOP / self.sample_rate
        self.lookahead = math.ceil(trail * self.codes_per_second)
        self.gpt = SpeechGPT(gpt, sizes, runtime)  # last: its cache is sized from what is left
        self.flow.prepare()  # after the cache is sized: a GPU's graphs take the memory left for activations

    def load_own(
        self, folder: ModelFiles, runtime: Runtime, gpt: Checkpoint, s2mel: Checkpoint, sizes: Sizes, style: int
    ) -> None:
        raise NotImplementedError

    def reference(self, heard: Tensor, style: Tensor) -> tuple[Tensor, Tensor]:
        """From w2v-BERT's features and CAM++'s: the speaker's vectors, and the prompt's content."""
        raise NotImplementedError

    def content(self, take: SegmentState) -> Tensor:
        """[1, frames, semantic.WIDTH]"""
        raise NotImplementedError

    def encode_voice(self, clip: Clip) -> Features:
        # Upstream reaches 16 kHz by two routes, and the features differ enough to matter.
        at_22k, as_clip = (
            torch.tensor(resample(clip, rate)[: int(self.clip_seconds * rate)]) for rate in (self.sample_rate, 16000)
        )
        at_16k = features.sinc_resample(at_22k, self.sample_rate, 16000)
        heard, mel = self.semantic(at_16k), features.slaney_mel(at_22k)
        style = self.campplus(features.kaldi_fbank(at_16k).to(self.device))
        speaker, content = self.reference(heard, style)
        return {
            "speaker": speaker,
            "style": style,
            "mel": mel,
            "content": self.regulator(content, mel.shape[2]),
            "emotion_as_speaker": self.emotion.encode(heard)[0],
            "emotion_as_clip": self.emotion.encode(self.semantic(as_clip))[0],
        }

    def condition(self, voice: Features, emotion: Features | None, text: str, options: Options) -> Tensor:
        return torch.cat([voice["speaker"] + self.emotion.choose(voice, emotion, text, options), self.suffix])

    def frames(self, take: SegmentState) -> float:
        return len(take.codes) * FEATURES_PER_SECOND / self.codes_per_second * MEL_FRAMES_PER_FEATURE

    def length(self, take: SegmentState) -> int:
        return math.ceil(self.frames(take) * HOP)

    def problem(self, take: SegmentState) -> FlowInput:
        frames = max(1, int(self.frames(take) * take.options.duration_factor / take.speed))
        known, prompt, style = (take.voice[name].to(self.device) for name in ("content", "mel", "style"))
        if take.options.quality == "fast":
            span = flow_prompt.short_span(take.voice["mel"])
            known = known[:, span]
            prompt = prompt[:, :, span]
        noise = torch.randn(1, frames, MELS, generator=take.generator()).mT  # a frame's is the same at any length
        content = torch.cat([known, self.regulator(self.content(take), frames)], 1)
        return FlowInput(content, prompt, style, noise.to(self.device))

    def render_all(self, takes: list[SegmentState]) -> list[Tensor]:
        sounds = []
        for steps, group in groupby(takes, lambda take: take.options.flow_steps):
            sounds += [self.vocoder(mel) for mel in self.flow([self.problem(take) for take in group], steps)]
        return sounds

    def parts(self, take: SegmentState) -> Iterator[Tensor]:
        mel = torch.zeros(1, MELS, 0, device=self.device)
        end = 0
        while True:
            whole = self.problem(take)
            unsettled = 0 if take.finish_reason else UNSETTLED
            fresh = whole.noise.shape[2] - mel.shape[2] - unsettled
            if fresh > 0:
                [solved] = self.flow([continuation(whole, mel)], take.options.flow_steps)
                mel = torch.cat([mel, solved[..., :fresh]], 2)
            start = end
            end = max(end, mel.shape[2] - (0 if take.finish_reason else self.vocoder.sizes.reach))
            yield self.vocoder(mel, None, start, end)
