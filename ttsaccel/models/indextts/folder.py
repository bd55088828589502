"""Where a model's files are: in a folder, where upstream leaves them, or on the hub."""

import warnings
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from ttsaccel.errors import MissingError, UnusedSpeakersWarning
from ttsaccel.models.checkpoint import MERGE_FIRST, REMEDY, Checkpoint, check_file
from ttsaccel.models.gpt import Sizes
from ttsaccel.models.indextts import hub
from ttsaccel.models.indextts.config import Config
from ttsaccel.models.indextts.text import Bilingual, Multilingual, folder_glossary
from ttsaccel.text.frontend import Frontend

REPOS = {version: f"IndexTeam/IndexTTS-{version}" for version in ("1.5", "2", "2.5")}
TIKTOKEN = "multilingual_zh_ja_yue_char_del.tiktoken"
MULTILINGUAL_TEXT_TOKENS = 60509  # the vocabulary of 2.5
ADAPTER_CONFIG = "adapter_config.json"  # PEFT writes it into every adapter's folder
QWEN = "qwen0.6bemo4-merge"
QWEN_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "model.safetensors",
)
# A file's usual name, and the config key that may name another.
KEYS = {
    "gpt.pth": "gpt_checkpoint",
    "bpe.model": "dataset.bpe_model",
    "bigvgan_generator.pth": "bigvgan_checkpoint",
    "s2mel.pth": "s2mel_checkpoint",
    "feat1.pt": "spk_matrix",
    "feat2.pt": "emo_matrix",
    "wav2vec2bert_stats.pt": "w2v_stat",
    QWEN: "qwen_emo_path",
}
EXPRESSIVE_FILES = ("gpt.pth", "s2mel.pth", "feat1.pt", "feat2.pt", "wav2vec2bert_stats.pt")
FILES = {
    "1.5": ("bpe.model", "gpt.pth", "bigvgan_generator.pth"),
    "2": ("bpe.model", *EXPRESSIVE_FILES),
    "2.5": (TIKTOKEN, "codec.pth", *EXPRESSIVE_FILES),
}


class Auxiliary(NamedTuple):
    """Another publisher's file, and where upstream keeps it under hf_cache/."""

    repo: str
    name: str
    kept_as: str

    def path_in(self, model_folder: Path) -> Path:
        return model_folder / "hf_cache" / self.kept_as


W2V_REPO = "facebook/w2v-bert-2.0"
W2V_CONFIG = Auxiliary(W2V_REPO, "config.json", "w2v-bert-2.0/config.json")
W2V_FEATURES = Auxiliary(W2V_REPO, "preprocessor_config.json", "w2v-bert-2.0/preprocessor_config.json")
W2V = Auxiliary(W2V_REPO, "model.safetensors", "w2v-bert-2.0/model.safetensors")
BIGVGAN_REPO = "nvidia/bigvgan_v2_22khz_80band_256x"
BIGVGAN_CONFIG = Auxiliary(BIGVGAN_REPO, "config.json", "bigvgan/config.json")
BIGVGAN = Auxiliary(BIGVGAN_REPO, "bigvgan_generator.pt", "bigvgan/bigvgan_generator.pt")
CAMPPLUS = Auxiliary("funasr/campplus", "campplus_cn_common.bin", "campplus_cn_common.bin")
MASKGCT = Auxiliary("amphion/MaskGCT", "semantic_codec/model.safetensors", "semantic_codec_model.safetensors")
SHARED = (W2V_CONFIG, W2V_FEATURES, W2V, BIGVGAN_CONFIG, BIGVGAN, CAMPPLUS)
AUXILIARY = {"1.5": (), "2": (*SHARED, MASKGCT), "2.5": SHARED}


def refuse_adapter_folder(path: Path) -> None:
    if (path / ADAPTER_CONFIG).is_file():
        raise MissingError(f"{path} holds an unmerged LoRA adapter, which is not a whole model. {MERGE_FIRST}")


def warn_of_unused_tuning(folder: Path, gpt: Checkpoint) -> None:
    """Names the parts of a fine-tune that have no effect, since the user would expect to hear them.

    The paths are whole and quoted, so that a check's report can leave them out even if they hold spaces.
    """
    adapters = [*folder.glob(ADAPTER_CONFIG), *sorted(folder.glob(f"*/{ADAPTER_CONFIG}"))]
    if adapters:
        warnings.warn(
            f'The LoRA adapter in "{adapters[0].parent}" is not applied: only "{gpt.path}" is loaded. '
            f"{MERGE_FIRST} If that is done, move the adapter out of the model's folder.",
            stacklevel=2,
        )
    speakers = [name.removeprefix("mean_condition_") for name in gpt.tensors if name.startswith("mean_condition_")]
    if speakers:
        warnings.warn(UnusedSpeakersWarning(str(gpt.path), speakers), stacklevel=2)


def detect_version(config: Config) -> str:
    """Judge by the sizes. The `version` key cannot be trusted: 1.0 has none, and some uploads of 2.5 say 2.0."""
    if config.size("gpt.number_text_tokens") == MULTILINGUAL_TEXT_TOKENS:
        return "2.5"
    if config.get("s2mel", None) or config.get("gpt.emo_condition_module", None):
        return "2"
    return "1.5"


class ModelFiles:
    """A local folder, or a hub repository whose files are fetched as they are needed.

    Args:
        source: A folder, or a hub id.
        config: A config to use in place of its config.yaml.
        auxiliary: For an auxiliary model's hub id, its folder or its one file, if not in a usual place.

    Raises:
        MissingError: Its config.yaml is absent or damaged, or cannot be downloaded.
    """

    def __init__(
        self, source: Path | str, config: Path | None = None, auxiliary: Mapping[str, Path] | None = None
    ) -> None:
        self.repo = source if isinstance(source, str) else None
        path = hub.fetch(source, "config.yaml") if isinstance(source, str) else source / "config.yaml"
        self.path = path.parent
        config = config or path
        if not config.exists():
            refuse_adapter_folder(self.path)
            raise MissingError(
                f"{config} is missing, so {source} is not a model. Fill it with `ttsaccel download --dir`."
            )
        self.config = Config(config)
        self._given_auxiliary = auxiliary or {}
        self.commit = self.path.name if self.repo else None  # the config's, so that all its files come from one
        self.version = detect_version(self.config)

    def name_of(self, usual: str) -> str:
        """Return the name that the config gives a file, which may be a fine-tune's.

        A path that exists only on the config author's machine means the file of that name here, or the usual one.
        """
        key = KEYS.get(usual, usual)
        name = str(self.config.get(key, None) or usual).strip()
        written = PureWindowsPath(name)  # which reads both kinds of separator
        is_outside = bool(written.anchor) or ".." in written.parts
        if not is_outside or (not self.repo and (self.path / name).exists()):
            return name.rstrip("/")
        if (self.path / written.name).exists():
            return written.name
        return usual

    def file(self, usual: str, inner: str = "") -> Path:
        """Find or fetch one of the model's own files, by its usual name. If that is a folder, `inner` is the file."""
        name = f"{self.name_of(usual)}/{inner}".rstrip("/")
        path = hub.fetch(self.repo, name, revision=self.commit) if self.repo else self.path / name
        if usual == "gpt.pth" and not path.is_file():
            refuse_adapter_folder(path if path.is_dir() else path.parent)
        if not path.exists():
            raise MissingError(
                f"{path} is missing, and IndexTTS {self.version}, which "
                f"{self.config.path.name} describes, needs it. {REMEDY}"
            )
        return check_file(path)

    def find(self, file: Auxiliary) -> Path | None:
        """Take the path that was given, or look under hf_cache/ in both layouts that upstream has used."""
        given = self._given_auxiliary.get(file.repo)
        if given:
            return given / file.name if given.is_dir() else given
        pattern = f"hf_cache/models--{file.repo.replace('/', '--')}/snapshots/*/{file.name}"
        for path in (file.path_in(self.path), *sorted(self.path.glob(pattern))):
            if path.exists():
                return path
        return None

    def auxiliary(self, file: Auxiliary) -> Path:
        """Find another publisher's file in the folder, else in the hub's cache, else on the hub."""
        try:
            return check_file(self.find(file) or hub.fetch(file.repo, file.name))
        except hub.DownloadError as error:
            place = "" if self.repo else f" The file can also be put at {file.path_in(self.path)}."
            raise hub.DownloadError(f"{error}{place}") from error

    def weights(self, file: str | Auxiliary) -> Checkpoint:
        checkpoint = Checkpoint(self.file(file) if isinstance(file, str) else self.auxiliary(file))
        if file == "gpt.pth":
            warn_of_unused_tuning(self.path, checkpoint)
        return checkpoint

    def settings(self, file: Auxiliary) -> Config:
        return Config(self.auxiliary(file))

    def frontend(self, sizes: Sizes) -> Frontend:
        glossary = folder_glossary(self.path)
        if self.version == "2.5":
            return Multilingual(self.file(TIKTOKEN), sizes, glossary)
        return Bilingual(self.file("bpe.model"), sizes, glossary)

    def gather(self) -> None:
        """Finds or fetches all that loading needs, so that a gap shows early."""
        for name in FILES[self.version]:
            self.file(name)
        for file in AUXILIARY[self.version]:
            self.auxiliary(file)

    def has_qwen(self) -> bool:
        """Tell, without asking the hub, whether the model that reads emotion from text is on this machine."""
        folder = self.path / self.name_of(QWEN)  # for a hub repository, `path` is its snapshot in the cache
        return all((folder / name).is_file() for name in QWEN_FILES)

    def qwen(self) -> Path:
        """Find or fetch the model that reads emotion from text, and return its folder."""
        paths = [self.file(QWEN, name) for name in QWEN_FILES]
        return paths[-1].parent
