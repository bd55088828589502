"""w2v-BERT's features of a clip, from which 2 and 2.5 take content, speaker and emotion."""

import torch
from torch import Tensor
from transformers import SeamlessM4TFeatureExtractor

from ttsaccel.models.gpt import Runtime
from ttsaccel.models.indextts import cpu_voice
from ttsaccel.models.indextts.config import Config
from ttsaccel.models.indextts.folder import W2V, W2V_CONFIG, W2V_FEATURES, ModelFiles
from ttsaccel.models.indextts.nets import w2v_bert
from ttsaccel.models.indextts.shared import audio_dtype

LAYERS = 17  # the later ones are never read
WIDTH = 1024


def w2v_sizes(settings: Config) -> w2v_bert.W2vSizes:
    """Read w2v-BERT's dimensions, with transformers' defaults, and refuse the variants that we do not implement."""
    settings.expect("", position_embeddings_type="relative_key", hidden_act="swish", layer_norm_eps=1e-5)
    return w2v_bert.W2vSizes(
        features=settings.get("feature_projection_input_dim", 160),
        width=settings.size("hidden_size"),
        heads=settings.get("num_attention_heads", 16),
        inner=settings.size("intermediate_size"),
        kernel=settings.get("conv_depthwise_kernel_size", 31),
        furthest_back=settings.get("left_max_position_embeddings", 64),
        furthest_ahead=settings.get("right_max_position_embeddings", 8),
        depth=LAYERS,
    )


class Semantic:
    """w2v-BERT up to the layer that IndexTTS reads, and the statistics that normalise its output."""

    def __init__(self, folder: ModelFiles, runtime: Runtime) -> None:
        self.device = runtime.device
        self.dtype = audio_dtype(runtime)
        sizes = w2v_sizes(folder.settings(W2V_CONFIG))
        self.extractor = SeamlessM4TFeatureExtractor.from_dict(folder.settings(W2V_FEATURES).values)
        self.model = folder.weights(W2V).build(
            lambda: w2v_bert.W2vBert(sizes), "", self.device, self.dtype, w2v_bert.NAMES
        )
        cpu_voice.pack_on_first_use(self.model, runtime)
        statistics = folder.weights("wav2vec2bert_stats.pt")
        self.mean = statistics.get("mean", WIDTH).to(self.device)
        self.variance = statistics.get("var", WIDTH).to(self.device)

    def __call__(self, samples: Tensor) -> Tensor:
        """16 kHz to [1, frames, WIDTH], at 50 frames a second."""
        inputs = self.extractor(samples.numpy(), sampling_rate=16000, return_tensors="pt")
        features = inputs["input_features"].to(self.device, torch.float32)
        mask = inputs["attention_mask"].to(self.device, torch.bool)
        hidden = self.model(features, mask)
        return (hidden - self.mean) / self.variance.sqrt()
