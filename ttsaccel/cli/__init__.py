"""The `ttsaccel` command. Commands import torch only when they run, so help is quick."""

import sys
import warnings
from typing import Annotated

import typer

from ttsaccel import __version__
from ttsaccel.cli.batch import batch
from ttsaccel.cli.bench import bench
from ttsaccel.cli.check import check
from ttsaccel.cli.demo import demo
from ttsaccel.cli.doctor import doctor
from ttsaccel.cli.download import download
from ttsaccel.cli.preview import preview
from ttsaccel.cli.say import say
from ttsaccel.cli.serve import serve
from ttsaccel.cli.tune import tune
from ttsaccel.errors import Error

app = typer.Typer(
    help="Fast IndexTTS voice cloning.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (say, preview, batch, demo, serve, download, doctor, check, bench, tune):
    app.command()(command)


def show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"ttsaccel {__version__}")
        raise typer.Exit


@app.callback()
def global_flags(
    version: Annotated[
        bool, typer.Option("--version", callback=show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Errors end in a sentence and their `exit_code`."""
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    for stream in (sys.stdout, sys.stderr):  # a narrow encoding must not fail a finished job
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        # On Windows the parser would expand wildcards and variables, even in quoted text such as "What?".
        app(prog_name="ttsaccel", windows_expand_args=False)
    except Error as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(error.exit_code)
    except SystemExit as stop:  # the parser's code for a bad flag is 2, which here means missing
        sys.exit(1 if stop.code == 2 else stop.code)
