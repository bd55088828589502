"""IndexTTS 2 and 2.5: how each describes a speaker, and turns codes into semantic features."""

import torch
from torch import Tensor, nn

from ttsaccel.models.checkpoint import Checkpoint
from ttsaccel.models.family import SegmentState
from ttsaccel.models.gpt import Runtime, Sizes
from ttsaccel.models.indextts import folder as files
from ttsaccel.models.indextts import semantic, shared
from ttsaccel.models.indextts.flow_family import FlowFamily
from ttsaccel.models.indextts.folder import ModelFiles
from ttsaccel.models.indextts.nets import codec
from ttsaccel.models.indextts.text import LANGUAGE_IDS
from ttsaccel.text.frontend import TextSegment

CODEC_SIZES = "hidden_size codebook_size codebook_dim vocos_dim vocos_intermediate_dim vocos_num_layers"


class V2(FlowFamily):
    name = "2"
    codes_per_second = 50
    speaker_vectors = 32
    codec_file = files.MASKGCT

    def load_own(
        self, folder: ModelFiles, runtime: Runtime, gpt: Checkpoint, s2mel: Checkpoint, sizes: Sizes, style: int
    ) -> None:
        self.suffix = gpt.get("speed_emb.weight", 2, sizes.width).float().flip(0)
        self.speaker = shared.clip_encoder(
            folder.config, gpt, runtime, "", semantic.WIDTH, self.speaker_vectors, sizes.width
        )
        shapes = folder.config.sizes("semantic_codec", CODEC_SIZES)
        # In float32: more rounding would flip more of the reference's codes.
        self.codec = folder.weights(self.codec_file).build(
            lambda: codec.Quantiser(*shapes), "", self.device, rename=codec.NAMES
        )
        widths = [(sizes.width, 256), (256, 128), (128, semantic.WIDTH)]
        self.project = s2mel.build(
            lambda: nn.Sequential(*(nn.Linear(*pair) for pair in widths)), "gpt_layer.", self.device
        )

    def reference(self, heard: Tensor, style: Tensor) -> tuple[Tensor, Tensor]:
        return self.speaker(heard)[0], self.codec.embed(self.codec(heard))

    def content(self, take: SegmentState) -> Tensor:
        codes = torch.tensor([take.codes], device=self.device)
        return self.codec.embed(codes) + self.project(self.gpt.latents(take.prompt, take.codes))


class V25(FlowFamily):
    name = "2.5"
    codes_per_second = 25
    speaker_vectors = 1
    codec_file = "codec.pth"

    def load_own(
        self, folder: ModelFiles, runtime: Runtime, gpt: Checkpoint, s2mel: Checkpoint, sizes: Sizes, style: int
    ) -> None:
        self.suffix = torch.zeros(2, sizes.width)
        self.languages = gpt.get("lang_embedding.weight", 107, sizes.width).float()
        self.speaker = gpt.build(lambda: nn.Linear(style, sizes.width), "spk_emb_proj.", self.device)
        shapes = folder.config.sizes("semantic_codec", CODEC_SIZES)
        self.codec = folder.weights(self.codec_file).build(
            lambda: codec.Dequantiser(*shapes), "", self.device, shared.audio_dtype(runtime), codec.NAMES
        )

    def reference(self, heard: Tensor, style: Tensor) -> tuple[Tensor, Tensor]:
        return self.speaker(style), heard

    def prompt(self, conditioning: Tensor, piece: TextSegment) -> Tensor:
        return self.gpt.prompt(conditioning, piece.ids, self.languages[LANGUAGE_IDS[piece.lang]])

    def content(self, take: SegmentState) -> Tensor:
        return self.codec(torch.tensor([take.codes], device=self.device))
