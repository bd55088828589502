"""w2v-BERT's features of a clip, from which 2 and 2.5 take content, speaker and emotion."""

import torch
from torch import Tensor
from transformers import SeamlessM4TFeatureExtractor, Wav2Vec2BertConfig, Wav2Vec2BertModel

from ttsaccel.models.gpt import Runtime
from ttsaccel.models.indextts.folder import W2V, W2V_CONFIG, W2V_FEATURES, ModelFiles
from ttsaccel.models.indextts.nets.layers import MixedLinear
from ttsaccel.models.indextts.shared import audio_dtype

LAYERS = 17  # the later ones are never read
WIDTH = 1024


def mixed_precision_model(config: Wav2Vec2BertConfig) -> Wav2Vec2BertModel:
    """Only the Linear layers take half precision: wholly in float16, the trained model errs by several percent."""
    model = Wav2Vec2BertModel(config)
    for module in model.modules():
        if type(module) is torch.nn.Linear:
            module.__class__ = MixedLinear
    return model


class Semantic:
    """w2v-BERT up to the layer that IndexTTS reads, and the statistics that normalise its output."""

    def __init__(self, folder: ModelFiles, runtime: Runtime) -> None:
        self.device = runtime.device
        self.dtype = audio_dtype(runtime)
        settings = folder.settings(W2V_CONFIG)
        for key in ("hidden_size", "intermediate_size"):  # transformers would take its default for a missing one
            settings.size(key)
        config = Wav2Vec2BertConfig.from_dict(settings.values | {"num_hidden_layers": LAYERS, "mask_time_prob": 0.0})
        self.extractor = SeamlessM4TFeatureExtractor.from_dict(folder.settings(W2V_FEATURES).values)
        self.model = folder.weights(W2V).build(lambda: mixed_precision_model(config), "", self.device, self.dtype)
        statistics = folder.weights("wav2vec2bert_stats.pt")
        self.mean = statistics.get("mean", WIDTH).to(self.device)
        self.variance = statistics.get("var", WIDTH).to(self.device)

    def __call__(self, samples: Tensor) -> Tensor:
        """16 kHz to [1, frames, WIDTH], at 50 frames a second."""
        inputs = self.extractor(samples.numpy(), sampling_rate=16000, return_tensors="pt")
        features = inputs["input_features"].to(self.device, torch.float32)
        mask = inputs["attention_mask"].to(self.device)
        hidden = self.model(features, attention_mask=mask)[0]
        return (hidden - self.mean) / self.variance.sqrt()
