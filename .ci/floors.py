"""Prints the requirements of the package and of the extras named as arguments, each pinned at its floor.

A resolver's "lowest" mode would silently raise a floor that cannot be installed. With these pins it fails.
"""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
requirements = project["dependencies"]
for extra in sys.argv[1:]:
    requirements += project["optional-dependencies"][extra]
for requirement in requirements:
    if not requirement.startswith("ttsaccel["):
        print(re.sub(r">=([\d.]+)(,<[\d.]+)?", r"==\1", requirement))
