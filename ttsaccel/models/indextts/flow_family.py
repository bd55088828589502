"""What IndexTTS 2 and 2.5 share: semantic features, flow matching to a mel, and a vocoder."""

import math
from collections.abc import Iterator
from itertools import groupby

import torch
from torch import Tensor, nn

from ttsaccel.audio.reader import Clip, resample
from ttsaccel.models.checkpoint import Checkpoint
from ttsaccel.models.family import Family, Features, SegmentState
from ttsaccel.models.gpt import Runtime, Sizes, SpeechGPT
from ttsaccel.models.indextts import flow_prompt, gpu_audio, semantic, shared
from ttsaccel.models.indextts import folder as files
from ttsaccel.models.indextts.config import Config
from ttsaccel.models.indextts.emotion import Emotion
from ttsaccel.models.indextts.folder import ModelFiles
from ttsaccel.models.indextts.nets import campplus, features, flow
from ttsaccel.models.indextts.nets.padded_content import PaddedRegulator
from ttsaccel.models.indextts.nets.solver import FlowInput
from ttsaccel.options import FLOW_STEPS, Options

MELS = 80
FLOW_BATCH = 4  # segments
MEL_FRAMES_PER_FEATURE = 1.72
FEATURES_PER_SECOND = 50
HOP = 256  # samples in a mel frame
SEMANTIC_RATE = 16000  # what w2v-BERT and CAM++ state
UNSETTLED = 24  # mel frames at a stream's end, made without knowing what follows, and made again next time
CARRIED = 128  # mel frames, 1.5 s, of a stream's own speech in the prompt of its next chunk
VOCODER_STEPS = 6  # the vocoder's arithmetic for a frame, in flow steps
OPENING_STEPS = 8  # of the flow model, in a stream's first chunk on a GPU with quality="fast"


def flow_sizes(config: Config) -> flow.FlowSizes:
    """Read the flow model's dimensions, and refuse the variants that we do not implement."""
    config.expect(
        "s2mel.DiT",
        final_layer_type="wavenet",
        is_causal=False,
        long_skip_connection=True,
        uvit_skip_connection=True,
        style_condition=True,
        time_as_token=False,
        style_as_token=False,
        zero_prompt_speech_token=False,
    )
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
    return flow.FlowSizes(
        mels=MELS,
        content=config.size("s2mel.DiT.content_dim"),
        style=config.size("s2mel.style_encoder.dim"),
        width=config.size("s2mel.DiT.hidden_dim"),
        heads=config.size("s2mel.DiT.num_heads"),
        depth=config.size("s2mel.DiT.depth"),
        wavenet_depth=config.size("s2mel.wavenet.num_layers"),
        wavenet_kernel=config.size("s2mel.wavenet.kernel_size"),
    )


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
    """The base of 2 and 2.5. Each implements `load_own`, `reference` and `content`."""

    sample_rate = 22050
    clip_seconds = 15
    refused = ()
    sets_speed = True
    first_chunk = 0.4  # it must outlast the next chunk's pass of the flow model
    chunk_growth = 4  # every chunk costs a pass over the whole reference, so they must be few
    speaker_vectors: int
    codec_file: str | files.Auxiliary
    codec: nn.Module
    suffix: Tensor  # two vectors that follow the speaker's

    def __init__(self, folder: ModelFiles, runtime: Runtime) -> None:
        super().__init__(runtime)
        config = folder.config
        gpt = folder.weights("gpt.pth")
        s2mel = folder.weights("s2mel.pth")
        sizes = shared.gpt_sizes(config, gpt, self.speaker_vectors + 2, position_offset=1)
        s2mel_sizes = flow_sizes(config)
        style = s2mel_sizes.style

        # The stages before the GPT.
        self.text = folder.frontend(sizes)
        self.load_own(folder, runtime, gpt, s2mel, sizes, style)
        self._folder = folder
        self.emotion = Emotion(folder, gpt, runtime, sizes.width, style)
        self.semantic = semantic.Semantic(folder, runtime)
        self.campplus = folder.weights(files.CAMPPLUS).build(
            lambda: campplus.CamPlus(style), "", self.device, rename=campplus.NAMES
        )

        # The stages after it.
        regulator_depth = len(config.get("s2mel.length_regulator.sampling_ratios"))
        regulator = s2mel.build(
            lambda: flow.LengthRegulator(semantic.WIDTH, s2mel_sizes.content, regulator_depth),
            "length_regulator.",
            self.device,
            shared.audio_dtype(runtime),
        )
        self.regulator = PaddedRegulator(regulator) if gpu_audio.applies(runtime) else regulator
        self.flow = shared.flow_solver(s2mel_sizes, s2mel, runtime)
        self.render_batch = FLOW_BATCH if self.overlaps else 1  # on a CPU one segment fills the cores
        self.vocoder = shared.vocoder(
            folder.settings(files.BIGVGAN_CONFIG), "", folder.weights(files.BIGVGAN), runtime, MELS
        )
        lookahead_seconds = (UNSETTLED + self.vocoder.sizes.reach) * HOP / self.sample_rate
        self.lookahead = math.ceil(lookahead_seconds * self.codes_per_second)

        self.encoder = gpt.fingerprint("conditioning|perceiver|emo|spk") + s2mel.fingerprint("length_regulator")
        for file in (files.W2V, "wav2vec2bert_stats.pt", files.CAMPPLUS, self.codec_file):
            self.encoder += folder.weights(file).fingerprint("")
        self.weights = gpt.fingerprint("") + s2mel.fingerprint("")
        for file in (files.BIGVGAN, "feat1.pt", "feat2.pt"):
            self.weights += folder.weights(file).fingerprint("")

        self.gpt = SpeechGPT(gpt, sizes, runtime)  # last: its KV cache is sized from the memory that is left
        stages = {
            "the flow model": self.flow,
            "the vocoder": self.vocoder,
            "the length regulator": self.regulator,
            "the codec": self.codec,
        }
        gpu_audio.capture(stages, runtime)

    def load_own(
        self, folder: ModelFiles, runtime: Runtime, gpt: Checkpoint, s2mel: Checkpoint, sizes: Sizes, style: int
    ) -> None:
        """Load the parts that differ between the versions, and set `codec` and `suffix`."""
        raise NotImplementedError

    def reference(self, semantic_features: Tensor, style: Tensor) -> tuple[Tensor, Tensor]:
        """From w2v-BERT's features and CAM++'s, compute the speaker's vectors and the flow prompt's content."""
        raise NotImplementedError

    def content(self, state: SegmentState) -> Tensor:
        """Turn a segment's codes into semantic features, [1, frames, semantic.WIDTH]."""
        raise NotImplementedError

    def encode_voice(self, clip: Clip) -> Features:
        at_22k = self._resampled(clip, self.sample_rate)
        as_speaker = features.sinc_resample(at_22k, self.sample_rate, SEMANTIC_RATE)

        semantic_features = self.semantic(as_speaker)
        mel = features.slaney_mel(at_22k)
        style = self.campplus(features.kaldi_fbank(as_speaker).to(self.device))
        speaker, content = self.reference(semantic_features, style)
        return {
            "speaker": speaker,
            "style": style,
            "mel": mel,
            "content": self.regulator(content, mel.shape[2]),
            "emotion_as_speaker": self.emotion.encode(semantic_features)[0],
        }

    def encode_emotion(self, clip: Clip) -> Features:
        # Upstream reaches 16 kHz by way of 22 kHz for a speaker, and directly for an emotion clip.
        # The features differ enough to matter.
        semantic_features = self.semantic(self._resampled(clip, SEMANTIC_RATE))
        return {"emotion_as_clip": self.emotion.encode(semantic_features)[0]}

    def _resampled(self, clip: Clip, rate: int) -> Tensor:
        samples = resample(clip, rate)
        return torch.tensor(samples[: int(self.clip_seconds * rate)])

    def has_emotion_text_model(self) -> bool:
        return self._folder.has_qwen()

    def condition(self, voice: Features, emotion: Features | None, text: str, options: Options) -> Tensor:
        emotion_vector = self.emotion.choose(voice, emotion, text, options)
        return torch.cat([voice["speaker"] + emotion_vector, self.suffix])

    def frames(self, state: SegmentState) -> float:
        """How many mel frames a segment's codes make at speed 1."""
        return len(state.codes) * FEATURES_PER_SECOND / self.codes_per_second * MEL_FRAMES_PER_FEATURE

    def length(self, state: SegmentState) -> int:
        return math.ceil(self.frames(state) * HOP)

    def flow_input(self, state: SegmentState) -> FlowInput:
        """Gather what the flow model needs to make the mel of a segment's codes so far."""
        frames = max(1, int(self.frames(state) * state.options.duration_factor / state.speed))
        prompt_content = state.voice["content"].to(self.device)
        prompt_mel = state.voice["mel"].to(self.device)
        style = state.voice["style"].to(self.device)
        if state.options.quality == "fast":
            span = flow_prompt.short_span(state.voice["mel"])
            prompt_content = prompt_content[:, span]
            prompt_mel = prompt_mel[:, :, span]
        # Drawn frame by frame, so that a frame's noise is the same at any length.
        noise = torch.randn(1, frames, MELS, generator=state.generator()).mT
        new_content = self.regulator(self.content(state), frames)
        content = torch.cat([prompt_content, new_content], 1)
        return FlowInput(content, prompt_mel, style, noise.to(self.device))

    def render_all(self, states: list[SegmentState]) -> list[Tensor]:
        sounds = []
        for steps, group in groupby(states, lambda state: state.options.flow_steps):
            inputs = [self.flow_input(state) for state in group]
            for mel in self.flow(inputs, steps):
                sounds.append(self.vocoder(mel))
        return sounds

    def part_steps(self, state: SegmentState, opening: bool) -> int:
        """How many flow steps a part takes. On a CPU an earlier first sound would only lengthen the gap after it."""
        options = state.options
        has_fast_steps = options.quality == "fast" and options.flow_steps == FLOW_STEPS["fast"]
        if self.overlaps and opening and has_fast_steps and not state.finish_reason:
            return OPENING_STEPS
        return options.flow_steps

    def part_work(self, state: SegmentState, seconds: float, opening: bool) -> float:
        prompt_frames = state.voice["mel"].shape[2]
        if state.options.quality == "fast":
            prompt_frames = min(prompt_frames, flow_prompt.LONGEST)
        if not opening:
            prompt_frames += CARRIED
        new_seconds = super().part_work(state, seconds, opening)
        solved_seconds = prompt_frames * HOP / self.sample_rate + new_seconds
        return self.part_steps(state, opening) * solved_seconds + VOCODER_STEPS * new_seconds

    def parts(self, state: SegmentState) -> Iterator[Tensor]:
        mel = torch.zeros(1, MELS, 0, device=self.device)  # the frames that are final
        end = 0  # the frames that have been vocoded
        while True:
            whole = self.flow_input(state)
            unsettled = 0 if state.finish_reason else UNSETTLED
            new_frames = whole.noise.shape[2] - mel.shape[2] - unsettled
            if new_frames > 0:
                steps = self.part_steps(state, opening=state.opens_stream and mel.shape[2] == 0)
                [solved] = self.flow([continuation(whole, mel)], steps)
                mel = torch.cat([mel, solved[..., :new_frames]], 2)
            held_back = 0 if state.finish_reason else self.vocoder.sizes.reach
            start = end
            end = max(end, mel.shape[2] - held_back)
            yield self.vocoder(mel, None, start, end)
