"""Eight emotion weights from a description, by the Qwen model that comes with 2 and 2.5."""

import re
import threading
from typing import Any

import torch

from ttsaccel.errors import MissingError
from ttsaccel.models.checkpoint import REMEDY, Checkpoint
from ttsaccel.models.gpt import Runtime
from ttsaccel.models.indextts.config import Config
from ttsaccel.models.indextts.folder import ModelFiles
from ttsaccel.options import EMOTIONS

# The model's own vocabulary: its system prompt, and its names for EMOTIONS.
TASK = "文本情感分类"
LABELS = ("高兴", "愤怒", "悲伤", "恐惧", "反感", "低落", "惊讶", "自然")
INDEX = {name: index for names in (LABELS, EMOTIONS) for index, name in enumerate(names)}
SAD, MELANCHOLIC, CALM = INDEX["sad"], INDEX["melancholic"], INDEX["calm"]
GLOOM = re.compile("低落|melanchol(?:y|ic)|depress(?:ion|ed)|gloomy", re.IGNORECASE)
REPLY_TOKENS = 256  # a whole reply takes about 80
ROOM = 4 << 30  # with less free on the GPU, the model would crowd out rendering, and runs on the CPU
LONGEST_TEXT = 2000  # characters; a book's emotion is judged from its start


def parse_reply(reply: str, text: str) -> list[float]:
    """Takes `label: number` pairs however they are quoted, or else a label given as a value."""
    reply, names, weights = (reply.rpartition("</think>")[2].lower(), "|".join(INDEX), [0.0] * len(EMOTIONS))
    for name, value in re.findall(rf'({names})"?\s*:\s*"?(-?\d*\.?\d+(?:e-?\d+)?)', reply):
        weights[INDEX[name]] = min(max(float(value), 0), 1.2)
    if not any(weights):
        named = re.search(rf'(?:^|:)\s*"({names})"\s*(?:[,}}]|$)', reply.strip())
        weights[INDEX[named[1]] if named else CALM] = 1
    if GLOOM.search(text):  # the model calls gloom sadness
        weights[SAD], weights[MELANCHOLIC] = weights[MELANCHOLIC], weights[SAD]
    return weights


class EmotionReader:
    """Loads on first use: the model is 1.2 GB that most callers never need."""

    def __init__(self, folder: ModelFiles, runtime: Runtime) -> None:
        self.folder, self.runtime = folder, runtime
        self.model: Any = None
        self.tokenizer: Any = None
        self._lock = threading.Lock()
        self._latest: tuple[str, list[float]] | None = None  # a batch asks the same again and again

    def __call__(self, text: str) -> list[float]:
        with self._lock:
            if self._latest is None or self._latest[0] != text:
                reply = self.reply(self.prompt(text[:LONGEST_TEXT]), REPLY_TOKENS)
                self._latest = (text, parse_reply(self.tokenizer.decode(reply, skip_special_tokens=True), text))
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

        ids, stop = torch.tensor([prompt], device=self.runtime.device), self.tokenizer.eos_token_id
        settings = GenerationConfig(
            max_new_tokens=limit, do_sample=False, eos_token_id=self.stop or stop, pad_token_id=stop
        )
        return self.model.generate(ids, settings, attention_mask=torch.ones_like(ids))[0, len(prompt) :].tolist()

    def _load(self) -> None:
        from transformers import AutoTokenizer, Qwen3Config, Qwen3ForCausalLM

        if (device := self.runtime.device).type == "cuda":
            idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)  # in torch's own pool
            if torch.cuda.mem_get_info(device)[0] + idle < ROOM:
                self.runtime = Runtime(torch.device("cpu"), "float32")
        path, runtime = self.folder.qwen(), self.runtime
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
