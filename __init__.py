"""What ComfyUI imports when this repository is cloned into `custom_nodes`. It is no part of the wheel."""

import importlib
import importlib.util
import sys
from pathlib import Path

PACKAGE = Path(__file__).parent / "ttsaccel"


def import_the_package() -> None:
    """Import it by its path: on `sys.path`, the folders beside it could hide other nodes' modules."""
    spec = importlib.util.spec_from_file_location("ttsaccel", PACKAGE / "__init__.py")
    assert spec is not None and spec.loader is not None
    package = importlib.util.module_from_spec(spec)
    sys.modules["ttsaccel"] = package
    spec.loader.exec_module(package)


if sys.version_info < (3, 11):  # noqa: UP036, as no installer has checked a clone
    raise ImportError(f"ttsaccel needs Python 3.11 or later, and this is {sys.version.split()[0]}.")

if __name__ == "ttsaccel":  # a program beside a clone of that name has found this file, and wants the package
    import_the_package()
else:
    if "ttsaccel" not in sys.modules:
        import_the_package()
    nodes = importlib.import_module("ttsaccel.comfy.nodes")
    NODE_CLASS_MAPPINGS = nodes.NODE_CLASS_MAPPINGS
    NODE_DISPLAY_NAME_MAPPINGS = nodes.NODE_DISPLAY_NAME_MAPPINGS
