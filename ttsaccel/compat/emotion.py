"""Upstream's `QwenEmotion`, on its own and as a model's `qwen_emo`."""

from pathlib import Path
from typing import Any

from ttsaccel.accel.devices import pick_device, pick_precision, working_on
from ttsaccel.errors import MissingError
from ttsaccel.models.checkpoint import check_file
from ttsaccel.models.gpt import Runtime
from ttsaccel.models.indextts.emotion_text import EmotionReader
from ttsaccel.models.indextts.folder import QWEN, QWEN_FILES
from ttsaccel.options import EMOTIONS
from ttsaccel.tts.reloading import ReloadingModel
from ttsaccel.util import checks
from ttsaccel.util.files import PathLike


def named_weights(reader: EmotionReader, text: str) -> dict[str, float]:
    checks.text("text_input", text)
    with working_on(reader.runtime.device):
        return dict(zip(EMOTIONS, reader(text), strict=True))


class QwenFolder:
    """All that `EmotionReader` needs of `ModelFiles`, for a Qwen model with no checkpoint folder around it."""

    def __init__(self, path: Path) -> None:
        for name in QWEN_FILES:
            if not (path / name).is_file():
                raise MissingError(f"{path / name} is missing. QwenEmotion takes a folder such as checkpoints/{QWEN}.")
            check_file(path / name)
        self._path = path

    def qwen(self) -> Path:
        return self._path


class QwenEmotion:
    """Reads the emotion of a text. Its weights load on first use.

    Args:
        model_dir: The Qwen model's own folder.
        device: By default a GPU if there is one.

    Raises:
        MissingError: One of its files is absent or damaged.
    """

    def __init__(self, model_dir: PathLike, device: Any = None) -> None:
        self.model_dir = model_dir
        folder: Any = QwenFolder(Path(model_dir).absolute())
        chosen_device = pick_device(device)
        self._reader = EmotionReader(folder, Runtime(chosen_device, pick_precision("auto", chosen_device)))

    def inference(self, text_input: str) -> dict[str, float]:
        """Return each emotion's weight by its name, in the order of `emo_vector`."""
        return named_weights(self._reader, text_input)


class ModelEmotion:
    """As `QwenEmotion`, with the reader that a model uses for `use_emo_text`, which unloads with it."""

    def __init__(self, model: ReloadingModel) -> None:
        self._model = model

    def inference(self, text_input: str) -> dict[str, float]:
        family: Any = self._model.load().family
        return named_weights(family.emotion.reader, text_input)
