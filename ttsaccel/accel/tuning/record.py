"""The file that keeps a card's choice, so that it is made once and a seed keeps its sound."""

import hashlib
import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import filelock
import torch

from ttsaccel import kernels
from ttsaccel.accel.backends import TritonBackend
from ttsaccel.accel.tuning.choice import Choice, Trial
from ttsaccel.errors import InputError
from ttsaccel.kernels.step_plan import StepPlan, Tile, products_of
from ttsaccel.util.files import atomic

logger = logging.getLogger(__name__)

KERNEL_FILES = (
    "step_plan.py",
    "triton_ops/attention.py",
    "triton_ops/budget.py",
    "triton_ops/linear.py",
    "triton_ops/split_linear.py",
)
LOCK_SECONDS = 180  # how long to wait for another process that is making the same choice


class RecordError(Exception):
    """The record cannot be written. The message ends with the remedy.

    Attributes:
        remark: The cause in a few words, with no path.
    """

    def __init__(self, message: str, remark: str) -> None:
        super().__init__(message)
        self.remark = remark


def unwritable(cause: str) -> RecordError:
    return RecordError(
        f"{cause.rstrip('.')}. Set TTSACCEL_CACHE to a writable folder.", "the cache folder cannot be written"
    )


def cache_folder() -> Path:
    named = os.environ.get("TTSACCEL_CACHE")
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(named or os.path.join(caches, "ttsaccel")))


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def key_of(model: TritonBackend) -> dict[str, Any]:
    """All that a choice depends on: the card, Triton, our kernels and the model's shape."""
    import triton

    card = torch.cuda.get_device_properties(model.device)
    folder = Path(kernels.__file__).parent
    return {
        "card": [card.name, card.major, card.minor, card.multi_processor_count],
        "triton": triton.__version__,
        "kernels": digest([(folder / name).read_text("utf-8") for name in KERNEL_FILES]),
        "layers": model.depth,
        "heads": model.heads,
        "matrices": [list(linear.weight.shape) for linear in (*products_of(model.layers[0]), model.head)],
        "precision": model.precision,
    }


def read_plan(fields: list[Any]) -> StepPlan:
    tiles, *flags = fields
    return StepPlan(tuple(Tile(*tile) for tile in tiles), *flags)


class TuningRecord:
    """What is known for one key. A file that is absent, unreadable or altered counts as empty.

    Attributes:
        path: The file.
        choice: The choice, once a search has finished, unless one of its plans has since killed a process.
        fatal: The names of the candidates that were noted before a trial, and whose process did not outlive it.
    """

    def __init__(self, key: dict[str, Any]) -> None:
        self._key = key
        self.path = cache_folder() / "tuning" / f"{digest(key)[:16]}.json"
        self.choice: Choice | None = None
        self.fatal: list[str] = []
        self._read()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Surround a search. Other processes wait, so a note that is found here belongs to none that lives.

        Raises:
            RecordError: The folder is read-only, or another process holds the lock for too long.
        """
        try:
            lock = self._acquire()
        except filelock.Timeout as error:
            remark = "another process is still timing the others"
            raise RecordError(
                "Another process is still timing the kernels. Start again once it has ended.", remark
            ) from error
        except (OSError, NotImplementedError) as error:  # a file system with no locks too
            raise unwritable(f"Cannot write {self.path}: {error}") from error
        with lock:
            self._read()
            self.save()  # before any time is spent on a choice that could not be kept
            yield

    def save(self) -> None:
        """Write the file, and wait until it is on the disk. Raises `RecordError`."""
        content: dict[str, Any] = {"key": self._key, "fatal": self.fatal}
        if self.choice is not None:
            content["plans"] = list(self.choice.plans.items())
            content["trials"] = [asdict(trial) for trial in self.choice.trials]
        try:
            with atomic(self.path) as file:
                file.write(json.dumps({"content": content, "sha256": digest(content)}).encode())
        except (InputError, OSError) as error:
            raise unwritable(str(error)) from error

    def _acquire(self) -> filelock.AcquireReturnProxy:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path.with_suffix(".lock"))
        try:
            return lock.acquire(blocking=False)
        except filelock.Timeout:
            logger.warning("ttsaccel is waiting for another process, which is timing its kernels on such a GPU.")
            return lock.acquire(timeout=LOCK_SECONDS)

    def _read(self) -> None:
        try:
            stored = json.loads(self.path.read_bytes())
            content = stored["content"]
            if stored["sha256"] != digest(content) or content["key"] != self._key:
                return
            self.fatal = content["fatal"]
            if "plans" in content:
                plans = {rows: read_plan(plan) for rows, plan in content["plans"]}
                trials = [Trial(**fields | {"plan": read_plan(fields["plan"])}) for fields in content["trials"]]
                has_killed = any(Trial(rows, plan).name in self.fatal for rows, plan in plans.items())
                self.choice = None if has_killed else Choice(plans, trials)
        except (OSError, ValueError, TypeError, KeyError, RecursionError):
            return
