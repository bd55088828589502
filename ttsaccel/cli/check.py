"""`ttsaccel check`"""

import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from ttsaccel.cli import shared
from ttsaccel.errors import Error, InputError


def check(
    model: shared.Model = None,
    voice: shared.Voice = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The report's folder. [default: a new one, ttsaccel-check]")
    ] = None,
    verify: Annotated[bool, Option("--verify", help="Have Whisper give each example an error rate.")] = False,
    verify_model: Annotated[str | None, Option(help="[default: openai/whisper-large-v3-turbo]")] = None,
    device: shared.Device = None,
    precision: shared.Precision = "auto",
    backend: shared.Backend = "auto",
    cache_bytes: shared.CacheBytes = None,
) -> None:
    """Check that a model is right on this machine, measure its speed, and write a report."""
    if verify_model is not None and not verify:
        raise InputError("--verify-model needs --verify.")

    from ttsaccel.accel.devices import pick_device, pick_precision
    from ttsaccel.check.report import JSON_NAME, PAGE_NAME
    from ttsaccel.check.run import run_check
    from ttsaccel.models.gpt import Runtime

    chosen = pick_device(device)
    runtime = Runtime(chosen, pick_precision(precision, chosen), backend=backend, cache_bytes=cache_bytes)
    whisper = None
    if verify:
        from ttsaccel.batch.settings import WHISPER

        whisper = os.path.expanduser(verify_model or WHISPER)
    report = run_check(model, voice, output, runtime, whisper, typer.echo)
    typer.echo(f"Listen to the examples in {report.folder / PAGE_NAME}.")
    failures = report.results.failures
    if failures:
        lines = "\n".join(f"  {finding}" for finding in failures)
        raise Error(f"The check failed. Attach {report.folder / JSON_NAME} to a bug report.\n{lines}")
    typer.echo("Everything holds.")
