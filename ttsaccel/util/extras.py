"""Optional packages, and the command that installs each."""

import importlib.util

from ttsaccel.errors import UnavailableError

MODULES = {
    "demo": ("gradio", "matplotlib"),
    "server": ("fastapi", "prometheus_client", "python_multipart", "uvicorn"),
    "ray": ("ray",),
    "ja": ("fugashi", "unidic_lite"),
}


def need(extra: str, purpose: str) -> None:
    if missing := [name for name in MODULES[extra] if importlib.util.find_spec(name) is None]:
        raise UnavailableError(
            f'{purpose} needs {", ".join(missing)}. In ttsaccel\'s folder, run: pip install ".[{extra}]"'
        )
