"""Takes paths and people's names out of messages, so that a report can be attached to a bug."""

import getpass
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress

PATH = "<path>"
QUOTED_PATH = re.compile(r"""(['"])(?:~|[A-Za-z]:)?[/\\].*?\1""")
WORD_WITH_SEPARATOR = re.compile(r"\S*[/\\]\S*")


class Redactor:
    """Paths may hold spaces, so the known ones are removed whole before any others are looked for.

    Args:
        paths: The files and folders that the user named.
    """

    def __init__(self, paths: Iterable[str | os.PathLike[str]]) -> None:
        named = [os.path.expanduser(path) for path in [*paths, "~", os.getcwd(), sys.prefix]]
        forms: set[str] = set()
        for path in named:
            if os.path.exists(path):
                forms.update((path, os.path.realpath(path)))
        revealing = [form for form in forms if form.strip("./\\")]  # "." and "/" say nothing of the user
        self.paths = sorted(revealing, key=len, reverse=True)
        self.user = None
        with suppress(KeyError, OSError):  # a container's user may have no name
            self.user = getpass.getuser()

    def __call__(self, text: str) -> str:
        text = QUOTED_PATH.sub(PATH, text)
        for path in self.paths:
            text = re.sub(rf"(?<!\w){re.escape(path)}(?!\w)", PATH, text)
        text = WORD_WITH_SEPARATOR.sub(PATH, text)
        if self.user:
            text = re.sub(rf"(?i)(?<!\w){re.escape(self.user)}(?!\w)", "<user>", text)
        return text
