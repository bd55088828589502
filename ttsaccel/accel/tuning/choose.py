"""Finds a card's stored choice of kernels, or makes it."""

import gc
import logging
import os
import time
from collections.abc import Callable

import torch

from ttsaccel.accel import cuda_graphs
from ttsaccel.accel.backends import TritonBackend
from ttsaccel.accel.deadlines import Clock
from ttsaccel.accel.tuning import candidates
from ttsaccel.accel.tuning.choice import Choice, Trial
from ttsaccel.accel.tuning.probe import StepProbe
from ttsaccel.accel.tuning.record import RecordError, TuningRecord, key_of
from ttsaccel.accel.tuning.search import Search
from ttsaccel.errors import UnavailableError

logger = logging.getLogger(__name__)


def is_nvidia(device: torch.device) -> bool:
    return device.type == "cuda" and torch.version.hip is None


def obstacle(model: TritonBackend) -> str | None:
    """Say why there is nothing to choose for a model, if that is so."""
    if not is_nvidia(model.device):
        return "the others need an NVIDIA GPU"
    if model.cache_dtype == torch.float32:
        return "the others need half precision or int8"
    if not candidates.can_split(model.layers[0]):
        return "the others do not fit this model's width"
    return None


def choose(model: TritonBackend, may_search: bool, clock: Clock = time.perf_counter) -> Choice:
    """Return the kernels for a model on its card. The first time, this searches for about 30 s at most.

    A choice that cannot be stored is not made, since the next start might make another.

    Args:
        model: The model, which no engine is using yet.
        may_search: Whether graphs may be captured to make a choice, if none is stored.
        clock: Gives the time in seconds. Tests pass their own.

    Raises:
        UnavailableError: A candidate left the device unusable.
    """
    reason = "TTSACCEL_TUNE is 0" if os.environ.get("TTSACCEL_TUNE") == "0" else obstacle(model)
    if reason:
        return Choice(remark=reason)
    record = TuningRecord(key_of(model))
    if record.choice is not None:
        return record.choice
    if not may_search:
        return Choice(remark="choosing needs CUDA graphs")

    try:
        with record.locked():
            if record.choice is not None:  # another process has just made it
                return record.choice
            # A warning, because that is the level which reaches the terminal when logging is not set up.
            logger.warning("ttsaccel is timing its kernels on this GPU. It takes about 30 s, once.")
            return search_and_store(model, record, False, clock, logger.info)
    except RecordError as error:
        logger.warning("ttsaccel keeps its standard kernels. %s", error)
        return Choice(remark=error.remark)
    except torch.OutOfMemoryError:
        return Choice(remark="the GPU had too little free memory to time the others")
    except UnavailableError:
        raise
    except Exception as error:  # if the standard kernels are at fault, the engine's own start finds that next
        cause = str(error).strip().partition("\n")[0]
        return Choice(remark=f"timing failed with {type(error).__name__}: {cause}")
    finally:
        with cuda_graphs.CAPTURING:  # freeing device memory would spoil another model's capture
            gc.collect()  # the engine sizes its cache from free memory


def tune(model: TritonBackend, show: Callable[[Trial], object], clock: Clock = time.perf_counter) -> Choice:
    """Search widely, and replace the stored choice. `show` is given each trial as it ends.

    Raises:
        UnavailableError: There is nothing to choose, the choice cannot be stored, or the device failed.
    """
    reason = obstacle(model)
    if reason:
        raise UnavailableError(f"Only the standard kernels can run here: {reason}.")
    record = TuningRecord(key_of(model))
    try:
        with record.locked():
            return search_and_store(model, record, True, clock, show)
    except RecordError as error:
        raise UnavailableError(str(error)) from error
    except torch.OutOfMemoryError as error:
        raise UnavailableError("The GPU has too little free memory. Close the programs that use it.") from error


def search_and_store(
    model: TritonBackend, record: TuningRecord, wide: bool, clock: Clock, show: Callable[[Trial], object]
) -> Choice:
    dependent_launches = candidates.has_dependent_launches(model.device)
    search = Search(StepProbe(model, clock), record, model.layers[0], dependent_launches, wide, clock, show)
    try:
        choice = search.run()
    finally:
        model.use_plans({})
    record.choice = choice
    record.save()
    logger.info("Chose the kernels of the decode step, and stored the choice in %s: %s", record.path, choice)
    return choice
