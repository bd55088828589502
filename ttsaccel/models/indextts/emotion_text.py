"""Eight emotion weights from a description, by the Qwen model that comes with 2 and 2.5."""

import re
import threading
from typing import Any

import torch

from ttsaccel.errors import MissingError
from ttsaccel.kernels.torch_attention import without_cudnn_attention
from ttsaccel.models.checkpoint import REMEDY, Checkpoint
from ttsaccel.models.gpt import Runtime
from ttsaccel.models.indextts.config import Config
from ttsaccel.models.indextts.folder import ModelFiles
from ttsaccel.options import EMOTIONS, SPECS

# The model's own vocabulary: its system prompt, and its names for EMOTIONS.
TASK = "文本情感分类"
LABELS = ("高兴", "愤怒", "悲伤", "恐惧", "反感", "低落", "惊讶", "自然")
INDEX = {name: index for names in (LABELS, EMOTIONS) for index, name in enumerate(names)}
SAD = INDEX["sad"]
MELANCHOLIC = INDEX["melancholic"]
CALM = INDEX["calm"]
ANY_LABEL = "|".join(INDEX)
LABEL_AND_WEIGHT = re.compile(rf'({ANY_LABEL})"?\s*:\s*"?(-?\d*\.?\d+(?:e-?\d+)?)')
LABEL_ALONE = re.compile(rf'(?:^|:)\s*"({ANY_LABEL})"\s*(?:[,}}]|$)')
GLOOM = re.compile("低落|melanchol(?:y|ic)|depress(?:ion|ed)|gloomy", re.IGNORECASE)
REPLY_TOKENS = 256  # a whole reply takes about 80
ROOM = 4 << 30  # with less free on the GPU, the model would crowd out rendering, and runs on the CPU
LONGEST_TEXT = 2000  # characters; a book's emotion is judged from its start


def parse_reply(reply: str, text: str) -> list[float]:
    """Read emotion weights from the model's reply.

    Args:
        reply: `label: number` pairs, however they are quoted, or else one label given as a value.
        text: What the model was asked about.

    Returns:
        A weight for each of `EMOTIONS`. A reply that names none means calm.
    """
    answer = reply.rpartition("</think>")[2].lower()
    weights = [0.0] * len(EMOTIONS)
    for label, value in LABEL_AND_WEIGHT.findall(answer):
        weights[INDEX[label]] = min(max(float(value), 0), SPECS["emo_vector"].high)
    if not any(weights):
        named = LABEL_ALONE.search(answer.strip())
        index = INDEX[named[1]] if named else CALM
        weights[index] = 1
    if GLOOM.search(text):  # the model calls gloom sadness
        weights[SAD], weights[MELANCHOLIC] = weights[MELANCHOLIC], weights[SAD]
    return weights


class EmotionReader:
    """Reads a text's emotion. It loads on first use, as the model is 1.2 GB that most callers never need."""

    def __init__(self, folder: ModelFiles, runtime: Runtime) -> None:
        self.folder = folder
        self.runtime = runtime
        self.model: Any = None
        self.tokenizer: Any = None
        self._lock = threading.Lock()
        self._latest: tuple[str, list[float]] | None = None  # a batch asks the same again and again

    def __call__(self, text: str) -> list[float]:
        with self._lock:
            if self._latest is None or self._latest[0] != text:
                prompt = self.prompt(text[:LONGEST_TEXT])
                reply_ids = self.reply(prompt, REPLY_TOKENS)
                reply = self.tokenizer.decode(reply_ids, skip_special_tokens=True)
                self._latest = (text, parse_reply(reply, text))
            return self._latest[1]

    def prompt(self, text: str) -> list[int]:
        if self.model is None:
            self._load()
        messages = [{"role": "system", "content": TASK}, {"role": "user", "content": text}]
        chat = self.tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        return self.tokenizer(chat).input_ids

    def reply(self, prompt: list[int], limit: int) -> list[int]:
        from transformers import GenerationConfig

        ids = torch.tensor([prompt], device=self.runtime.device)
        stop = self.tokenizer.eos_token_id
        settings = GenerationConfig(
            max_new_tokens=limit, do_sample=False, eos_token_id=self.stop or stop, pad_token_id=stop
        )
        with without_cudnn_attention():
            output = self.model.generate(ids, settings, attention_mask=torch.ones_like(ids))
        return output[0, len(prompt) :].tolist()

    def _load(self) -> None:
        from transformers import AutoTokenizer, Qwen3Config, Qwen3ForCausalLM

        device = self.runtime.device
        if device.type == "cuda":
            idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)  # in torch's own pool
            free, _ = torch.cuda.mem_get_info(device)
            if free + idle < ROOM:
                self.runtime = Runtime(torch.device("cpu"), "float32")
        runtime = self.runtime
        path = self.folder.qwen()
        config = Qwen3Config.from_dict(Config(path / "config.json").values)
        self.stop = Config(path / "generation_config.json").get("eos_token_id", None)
        try:
            self.tokenizer = AutoTokenizer.from_pretrained(path, local_files_only=True)
        except Exception as error:  # the tokenizers library raises bare Exceptions
            raise MissingError(f"The tokenizer files in {path} are damaged. {REMEDY}") from error
        tied = [("^lm_head", "model.embed_tokens")] if config.tie_word_embeddings else []
        file = Checkpoint(path / "model.safetensors")
        model = file.build(lambda: Qwen3ForCausalLM(config), "", runtime.device, runtime.dtype, tied, whole=True)
        model.model.rotary_emb = type(model.model.rotary_emb)(config).to(runtime.device)  # computed, not stored
        self.model = model
