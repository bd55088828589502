"""IndexTTS 2 and 2.5: how each describes a speaker, and turns codes into semantic features."""

import torch
from torch import Tensor, nn

from ttsaccel.models.checkpoint import Checkpoint
from ttsaccel.models.family import SegmentState
from ttsaccel.models.gpt import Runtime, Sizes
from ttsaccel.models.indextts import folder as files
from ttsaccel.models.indextts import gpu_audio, semantic, shared
from ttsaccel.models.indextts.config import Config
from ttsaccel.models.indextts.flow_family import FlowFamily
from ttsaccel.models.indextts.folder import ModelFiles
from ttsaccel.models.indextts.nets import codec
from ttsaccel.models.indextts.nets.padded_content import PaddedDequantiser
from ttsaccel.models.indextts.text import LANGUAGE_IDS
from ttsaccel.text.frontend import TextSegment

LANGUAGE_SLOTS = 107  # the rows of 2.5's language embedding


def codec_sizes(config: Config) -> codec.CodecSizes:
    return codec.CodecSizes(
        features=config.size("semantic_codec.hidden_size"),
        codes=config.size("semantic_codec.codebook_size"),
        code_width=config.size("semantic_codec.codebook_dim"),
        vocos_width=config.size("semantic_codec.vocos_dim"),
        vocos_inner=config.size("semantic_codec.vocos_intermediate_dim"),
        vocos_depth=config.size("semantic_codec.vocos_num_layers"),
    )


class V2(FlowFamily):
    name = "2"
    codes_per_second = 50
    speaker_vectors = 32
    codec_file = files.MASKGCT
    codec: codec.Quantiser

    def load_own(
        self, folder: ModelFiles, runtime: Runtime, gpt: Checkpoint, s2mel: Checkpoint, sizes: Sizes, style: int
    ) -> None:
        self.suffix = gpt.get("speed_emb.weight", 2, sizes.width).float().flip(0)
        self.speaker = shared.clip_encoder(
            folder.config, gpt, runtime, "", semantic.WIDTH, self.speaker_vectors, sizes.width
        )
        dimensions = codec_sizes(folder.config)
        # In float32: more rounding would flip more of the reference's codes.
        self.codec = folder.weights(self.codec_file).build(
            lambda: codec.Quantiser(dimensions), "", self.device, rename=codec.NAMES
        )
        self.project = s2mel.build(
            lambda: nn.Sequential(nn.Linear(sizes.width, 256), nn.Linear(256, 128), nn.Linear(128, semantic.WIDTH)),
            "gpt_layer.",
            self.device,
        )

    def reference(self, semantic_features: Tensor, style: Tensor) -> tuple[Tensor, Tensor]:
        speaker = self.speaker(semantic_features)[0]
        codes = self.codec(semantic_features)
        return speaker, self.codec.embed(codes)

    def content(self, state: SegmentState) -> Tensor:
        codes = torch.tensor([state.codes], device=self.device)
        latents = self.gpt.latents(state.prompt, state.codes)
        return self.codec.embed(codes) + self.project(latents)


class V25(FlowFamily):
    name = "2.5"
    codes_per_second = 25
    speaker_vectors = 1
    codec_file = "codec.pth"

    def load_own(
        self, folder: ModelFiles, runtime: Runtime, gpt: Checkpoint, s2mel: Checkpoint, sizes: Sizes, style: int
    ) -> None:
        self.suffix = torch.zeros(2, sizes.width)
        self.languages = gpt.get("lang_embedding.weight", LANGUAGE_SLOTS, sizes.width).float()
        self.speaker = gpt.build(lambda: nn.Linear(style, sizes.width), "spk_emb_proj.", self.device)
        dimensions = codec_sizes(folder.config)
        decoder = folder.weights(self.codec_file).build(
            lambda: codec.Dequantiser(dimensions), "", self.device, shared.audio_dtype(runtime), codec.NAMES
        )
        self.codec = PaddedDequantiser(decoder, sizes.most_codes) if gpu_audio.applies(runtime) else decoder

    def reference(self, semantic_features: Tensor, style: Tensor) -> tuple[Tensor, Tensor]:
        return self.speaker(style), semantic_features

    def prompt(self, conditioning: Tensor, segment: TextSegment) -> Tensor:
        language = self.languages[LANGUAGE_IDS[segment.lang]]
        return self.gpt.prompt(conditioning, segment.ids, language)

    def content(self, state: SegmentState) -> Tensor:
        return self.codec(torch.tensor([state.codes], device=self.device))
