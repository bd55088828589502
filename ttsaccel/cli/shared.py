"""Arguments and steps that several commands share."""

import os
import signal
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from ttsaccel.errors import InputError, MissingError
from ttsaccel.options import SPECS
from ttsaccel.util.encoding import decode

Text = Annotated[
    str | None, Argument(help="What to say. Without it, or with -, standard input is read.", show_default=False)
]
TextFile = Annotated[Path | None, Option("--file", "-f", help="Read the text from this file.")]
Model = Annotated[str | None, Option("--model", "-m", help="2.5, 2, 1.5, nano, a checkpoint folder or a hub id.")]
Glossary = Annotated[Path | None, Option(metavar="FILE", help="How to read terms: a YAML, JSON or CSV file.")]
Device = Annotated[str | None, Option(help="cpu, cuda, cuda:1, mps. By default the best there is.")]
Precision = Annotated[str, Option(help="auto, float32, float16, bfloat16 or int8.")]
Backend = Annotated[str, Option(help="auto, flash, triton, numba or torch.")]
QUALITY_HELP = SPECS["quality"].help
Accel = Annotated[bool, Option(help="Decode with our engine, or with transformers.")]
CacheBytes = Annotated[int | None, Option(help="The most memory for the engine's KV cache.")]
Voice = Annotated[str | None, Option("--voice", "-v", help="A clip, a saved voice, alto or baritone.")]

LARGEST = 8_000_000  # bytes: the longest text, at four a character
Encoding = Annotated[str | None, Option(help="Of the file or standard input. By default it is detected.")]


def read_text(text: str | None, file: Path | None, encoding: str | None) -> str:
    """Get the text to speak from the argument, a file or standard input.

    Args:
        text: The argument. None or "-" means standard input, unless `file` is given.
        file: The value of --file.
        encoding: The value of --encoding, or None to detect it.

    Returns:
        The text.

    Raises:
        InputError: There is no source or more than one, or the text is too large or cannot be decoded.
        MissingError: The file cannot be read.
    """
    if text is not None and file is not None:
        raise InputError("Give the text or --file, not both.")
    if text not in (None, "-"):
        if encoding:
            raise InputError("--encoding applies to --file and standard input only.")
        return str(text)
    if text is None and file is None and sys.stdin.isatty():
        raise InputError("Give the text as an argument, with --file, or on standard input.")

    try:
        with open(os.path.expanduser(file), "rb") if file else nullcontext(sys.stdin.buffer) as source:
            data = source.read(LARGEST + 1)
    except OSError as error:
        raise MissingError(f"Cannot read {file}: {error.strerror}.") from error
    if len(data) > LARGEST:
        raise InputError(f"{file or 'Standard input'} is over {LARGEST // 10**6} MB. Use `ttsaccel batch` for a book.")
    decoded, note = decode(data, str(file or "standard input"), encoding)
    if note:
        echo(f"Note: {note}", err=True)
    return decoded


def interrupt_on_termination() -> None:
    """Make SIGTERM and SIGHUP end a command as Ctrl-C does, so that its temporary files are removed."""
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)  # Windows has no SIGHUP
        if number is not None and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
