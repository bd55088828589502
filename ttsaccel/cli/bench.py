"""`ttsaccel bench`"""

import dataclasses
import functools
import gc
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from ttsaccel.cli import shared
from ttsaccel.errors import InputError
from ttsaccel.util import checks

REFERENCE_SECONDS = 8


def figure(value: float) -> str:
    return f"{value:.{3 if value < 1000 else 5}g}"


def ratios(row: dict[str, Any], rivals: list[str]) -> str:
    """How many times as long the fastest rival takes, with both sides' precisions where the row has them."""
    values = row["values"]
    measured = [name for name in rivals if name in values]
    if not measured or "engine" not in values:
        return ""
    rival = min(measured, key=values.get)
    text = f"{values[rival] / values['engine']:.1f}x"
    if "engine, fast" in values:
        text += f", fast {values[rival] / values['engine, fast']:.1f}x"
    if row.get("precisions"):
        text += f" ({row['precisions']['engine']} against {row['precisions'][rival]})"
    return text


def remarks(row: dict[str, Any]) -> list[str]:
    skips = [f"{name} was skipped: {reason}" for name, reason in row.get("skipped", {}).items()]
    return [*skips, *row.get("notes", [])]


def line(row: dict[str, Any], rivals: list[str]) -> str:
    """One row, to be shown before the table's columns are known."""
    cells = [f"{name} {figure(value)} {row['unit']}".strip() for name, value in row["values"].items()]
    parts = [*cells, ratios(row, rivals), *remarks(row)]
    return f"{row['name']}: {'; '.join(filter(None, parts))}"


def table(rows: list[dict[str, Any]], rivals: list[str]) -> str:
    """Markdown, followed by the rows' notes and the reason for each gap."""
    names = list(dict.fromkeys(name for row in rows for name in row["values"]))
    lines = [["", "unit", *names, "ratio"]]
    for row in rows:
        if not row["values"]:
            continue
        cells = [figure(row["values"][name]) if name in row["values"] else "" for name in names]
        lines.append([row["name"], row["unit"], *cells, ratios(row, rivals)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    text = "\n".join("| " + " | ".join(map(str.ljust, cells, widths)) + " |" for cells in lines)
    notes = [f"{row['name']}: {note}" for row in rows for note in remarks(row)]
    return "\n\n".join([text, *notes])


def bench(
    model: Annotated[str | None, Option("--model", "-m", help="Measure this model, not random weights.")] = None,
    size: Annotated[
        str | None, Option(help="Of the random weights: 1.5, 2 or 2.5. [default: 1.5 on a CPU, else 2.5]")
    ] = None,
    only: Annotated[str | None, Option(help="gpt for steps and prefill, or speech for the whole model.")] = None,
    rounds: Annotated[
        int | None,
        Option(help="Turns for each contestant. The median counts. [default: 3, or 1 for 2 and 2.5 on a CPU]"),
    ] = None,
    seconds: Annotated[float | None, Option(help="Of speech to make. [default: 4 on a CPU, else 12]")] = None,
    reference_seconds: Annotated[
        float | None, Option(help=f"The length of the reference clip. [default: {REFERENCE_SECONDS}]")
    ] = None,
    quality: Annotated[
        str | None, Option(help="exact, or fast to measure that quality as well. [default: exact]")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON, not a table.")] = False,
    output: Annotated[Path | None, Option("--output", "-o", help="Save the JSON here after each row.")] = None,
    device: shared.Device = None,
    precision: shared.Precision = "auto",
) -> None:
    """Measure speed against accel=False, with no download. Run it on a quiet machine."""
    if model and size:
        raise InputError("Give --model or --size, not both.")
    checks.one_of("--size", size or "1.5", ["1.5", "2", "2.5"])
    checks.one_of("--only", only or "gpt", ["gpt", "speech"])
    if rounds is not None:
        checks.number("--rounds", rounds, 1, whole=True)
    if seconds is not None:
        checks.number("--seconds", seconds, 1, 20)
    if reference_seconds is not None:
        checks.number("--reference-seconds", reference_seconds, 1, 15)
    if quality is not None:
        checks.one_of("--quality", quality, ["exact", "fast"])
    for flag, value in {"--seconds": seconds, "--reference-seconds": reference_seconds, "--quality": quality}.items():
        if only == "gpt" and value is not None:
            raise InputError(f"{flag} does not apply to --only gpt.")

    import torch

    from ttsaccel.accel.devices import pick_device, pick_precision
    from ttsaccel.bench.rows import THEIRS, Measurement, describe
    from ttsaccel.bench.run import gpt_alone
    from ttsaccel.bench.speech import Workload, whole_model
    from ttsaccel.models import loader
    from ttsaccel.models.gpt import Runtime
    from ttsaccel.models.indextts.stand_in import RandomModelFiles
    from ttsaccel.util.files import atomic, writable

    target = None if output is None else writable(output)
    chosen = pick_device(device)
    runtime = Runtime(chosen, pick_precision(precision, chosen))
    on_cpu = chosen.type == "cpu"
    size = size or ("1.5" if on_cpu else "2.5")
    load = functools.partial(loader.load, model) if model else functools.partial(loader.build, RandomModelFiles(size))
    if rounds is None:
        version = loader.read_config(model).family.name if model else size
        takes_minutes = on_cpu and only != "gpt" and version in ("2", "2.5")
        rounds = 1 if takes_minutes else 3
    about = {"model": model or f"{size}, random weights", "rounds": rounds} | describe(runtime)
    rows: list[dict[str, Any]] = []
    report = {"about": about, "rows": rows}

    def keep(results: Iterable[Measurement]) -> None:
        for row in results:
            if dataclasses.asdict(row) in rows:  # both halves of the benchmark name the step's kernels
                continue
            rows.append(dataclasses.asdict(row))
            typer.echo(line(rows[-1], [THEIRS]), err=True)
            if target:
                with atomic(target) as file:
                    file.write(json.dumps(report, indent=1).encode())
        gc.collect()
        torch.cuda.empty_cache()

    if only != "gpt":
        workload = Workload(
            seconds=seconds or (4 if on_cpu else 12),
            reference_seconds=reference_seconds or REFERENCE_SECONDS,
            rounds=rounds,
            quality=quality or "exact",
        )
        about["seconds of speech"] = workload.seconds
        about["seconds of reference"] = workload.reference_seconds
        keep(whole_model(load, runtime, workload))
    if only != "speech":
        decoder = load(Runtime(torch.device("cpu"), "float32", accel=False)).gpt.read_decoder()
        keep(gpt_alone(decoder, runtime, rounds))
    if as_json:
        typer.echo(json.dumps(report, indent=1))
    else:
        heading = ", ".join(f"{name} {value}" for name, value in about.items())
        typer.echo(f"{heading}\n\n{table(rows, [THEIRS])}")
