"""Small random speech GPTs with the attribute names of IndexTTS's, Tortoise's and XTTS's, run by transformers."""

import copy
from types import SimpleNamespace

import torch
from torch import nn
from transformers import GenerationMixin, GPT2PreTrainedModel
from transformers.modeling_outputs import CausalLMOutput

from tests.support.models import STOP, tiny

WIDTH = 48
CODES = 50
START = 48
POSITIONS = 30


class Speaker(GPT2PreTrainedModel, GenerationMixin):
    """Keeps no cache. With `kv_cache`, the codes that it makes skip `skip` positions, as IndexTTS's do."""

    table_name = "text_pos_embedding"
    prefix_name = "cached_mel_emb"

    def __init__(self, skip=0):
        parts = copy.deepcopy(tiny())
        super().__init__(parts.config)
        table = nn.ModuleDict({"emb": nn.Embedding.from_pretrained(parts.transformer.wpe.weight[:POSITIONS].clone())})
        setattr(self, self.table_name, table)
        parts.transformer.wpe.weight.zero_()
        self.transformer = parts.transformer
        self.embeddings = parts.transformer.wte
        self.lm_head = nn.Sequential(copy.deepcopy(parts.transformer.h[0].ln_1), parts.lm_head)
        self.skip = skip
        self.kv_cache = True
        self.given = 1  # the codes in the prompt, the start token included
        self.eval()

    def prepare_inputs_for_generation(self, input_ids, attention_mask=None, **_):
        return {"input_ids": input_ids, "attention_mask": attention_mask}

    def places(self, count):
        steps = torch.arange(count)
        return steps + self.skip * self.kv_cache * (steps >= self.given)

    def states(self, input_ids, attention_mask=None):
        prefix = getattr(self, self.prefix_name)
        codes = input_ids[:, prefix.shape[1] :]
        x = self.embeddings(codes) + getattr(self, self.table_name).emb(self.places(codes.shape[1]))
        x = torch.cat([prefix.repeat_interleave(len(x) // len(prefix), 0), x], 1)
        return self.transformer(inputs_embeds=x, attention_mask=attention_mask, use_cache=False)[0]

    def forward(self, input_ids, attention_mask=None, **_):
        return CausalLMOutput(logits=self.lm_head(self.states(input_ids, attention_mask)))


class Mel(Speaker):
    def store_mel_emb(self, vectors):
        self.cached_mel_emb = vectors


class Prefixed(Speaker):
    table_name = "pos_embedding"
    prefix_name = "cached_prefix_emb"

    def store_prefix_emb(self, vectors):
        self.cached_prefix_emb = vectors


def pipeline(family):
    """The object that a user holds, and the module in it that generates."""
    if family == "xtts":
        gpt = Prefixed()
        return SimpleNamespace(gpt=SimpleNamespace(gpt=gpt.transformer, gpt_inference=gpt)), gpt
    gpt = Mel(skip=1 if family == "indextts" else 0)
    holder = SimpleNamespace(gpt=gpt.transformer, inference_model=gpt)
    if family == "tortoise":
        return SimpleNamespace(autoregressive=holder), gpt
    return SimpleNamespace(gpt=holder), gpt


def prepare(gpt, padding=(0,), codes=()):
    """Stores a prompt with a row for each amount of left padding, and gives the keywords to continue it."""
    prefix = torch.randn(len(padding), 9, WIDTH, generator=torch.Generator().manual_seed(1))
    setattr(gpt, gpt.prefix_name, prefix.to(gpt.dtype))
    ids = torch.tensor([[1] * 9 + [START, *codes]] * len(padding))
    mask = (torch.arange(ids.shape[1]) >= torch.tensor(padding)[:, None]).long()
    return {"inputs": ids, "attention_mask": mask, "eos_token_id": STOP, "pad_token_id": STOP, "max_length": 26}
