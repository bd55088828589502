"""The root has an `__init__.py` for ComfyUI. This plugin keeps pytest from importing it as the tests' package.

For the same reason `tests` is a namespace package: pytest would follow its `__init__.py` up to the root's.
"""

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_collect_directory(path, parent):
    return pytest.Dir.from_parent(parent, path=path) if path == parent.config.rootpath else None
