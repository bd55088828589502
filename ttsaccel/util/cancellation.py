"""Stops a call part-way. Long loops call `checkpoint`, which runs the checks that their callers have set."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Check = Callable[[], object]

_checks: ContextVar[tuple[Check, ...]] = ContextVar("cancellation_checks", default=())


class Interrupted(BaseException):
    """Carries a check's exception out to its `interruptible` block.

    Like `KeyboardInterrupt` it is no `Exception`, so nothing on the way takes it for a failure and goes on.
    """

    def __init__(self, check: Check, error: Exception) -> None:
        super().__init__(check, error)
        self.check = check
        self.error = error


@contextmanager
def interruptible(check: Check) -> Iterator[None]:
    """Let a function stop the speech that this thread makes inside a `with` block. Blocks may be nested.

    Args:
        check: Called before each flow step and each layer of the vocoder, and five times a second while the
            call waits for the engine. It raises to stop the work. It must be quick, and on CUDA it is also
            called from the model's render thread.

    Returns:
        A context manager.

    Raises:
        Exception: Whatever `check` raised, once the work has stopped and its requests are cancelled.
    """
    token = _checks.set((*_checks.get(), check))
    try:
        yield
    except Interrupted as interrupted:
        if interrupted.check is not check:  # an outer block's
            raise
        traceback.clear_frames(interrupted.__traceback__)  # or the stage's tensors would live as long as the error
        raise interrupted.error from None
    finally:
        _checks.reset(token)


def checkpoint() -> None:
    """Run the checks of the surrounding `interruptible` blocks, and stop here if one raises."""
    for check in _checks.get():
        try:
            check()
        except Exception as error:
            raise Interrupted(check, error) from None


def is_interruptible() -> bool:
    """Return whether `checkpoint` has anything to check."""
    return bool(_checks.get())
