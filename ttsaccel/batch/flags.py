"""How messages name a job's settings: by their flags, unless the caller has other names, as the demo's controls do."""

from collections.abc import Callable
from contextvars import ContextVar


def as_flag(setting: str) -> str:
    return "--" + setting.replace("_", "-")


naming: ContextVar[Callable[[str], str]] = ContextVar("naming", default=as_flag)


def flag(setting: str) -> str:
    """Return what a message calls a setting, such as "--use-gaps" for "use_gaps"."""
    return naming.get()(setting)
