"""Optional packages, and the command that installs each."""

import importlib.util

from ttsaccel.errors import UnavailableError

MODULES = {
    "demo": ("gradio", "matplotlib"),
    "server": ("fastapi", "prometheus_client", "python_multipart", "uvicorn", "websockets"),
    "ray": ("ray",),
    "ja": ("fugashi", "unidic_lite"),
}


def need(extra: str, purpose: str) -> None:
    """Require the packages of an optional extra, without importing them.

    Args:
        extra: The extra's name in pyproject.toml.
        purpose: What needs it, as the subject of a sentence.

    Raises:
        UnavailableError: A package is not installed.
    """
    missing = [name for name in MODULES[extra] if importlib.util.find_spec(name) is None]
    if missing:
        command = f'pip install -c constraints.txt ".[{extra}]"'
        raise UnavailableError(f"{purpose} needs {', '.join(missing)}. In ttsaccel's folder, run: {command}")
