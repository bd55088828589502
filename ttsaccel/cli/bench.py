"""`ttsaccel bench`"""

import dataclasses
import functools
import gc
import json
from typing import Annotated, Any

import typer
from typer import Option

from ttsaccel import checks
from ttsaccel.cli import shared
from ttsaccel.errors import InputError


def table(rows: list[dict[str, Any]], rivals: list[str]) -> str:
    """Markdown. The ratio is how many times longer the fastest rival takes."""
    names = list(dict.fromkeys(name for row in rows for name in row["values"]))
    lines = [["", "unit", *names, "ratio"]]
    for row in rows:
        values = row["values"]
        theirs = [values[name] for name in rivals if name in values]
        ratio = f"{min(theirs) / values['engine']:.1f}x" if theirs and "engine" in values else ""
        cells = [f"{values[name]:.{3 if values[name] < 1000 else 5}g}" if name in values else "" for name in names]
        lines.append([row["name"], row["unit"], *cells, ratio])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def bench(
    model: Annotated[str | None, Option("--model", "-m", help="Measure this model, not random weights.")] = None,
    size: Annotated[
        str | None, Option(help="Of the random weights: 1.5, 2 or 2.5. [default: 1.5 on a CPU, else 2.5]")
    ] = None,
    only: Annotated[str | None, Option(help="gpt for steps and prefill, or speech for the whole model.")] = None,
    rounds: Annotated[int, Option(help="Turns for each contestant. The median counts.")] = 3,
    seconds: Annotated[float | None, Option(help="Of speech to make. [default: 4 on a CPU, else 12]")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON, not a table.")] = False,
    device: shared.Device = None,
    precision: shared.Precision = "auto",
) -> None:
    """Measure speed against accel=False, with no download. Run it on a quiet machine."""
    if model and size:
        raise InputError("Give --model or --size, not both.")
    checks.one_of("--size", size or "1.5", ["1.5", "2", "2.5"])
    checks.one_of("--only", only or "gpt", ["gpt", "speech"])
    checks.number("--rounds", rounds, 1, whole=True)
    if seconds is not None:
        checks.number("--seconds", seconds, 1, 20)
        if only == "gpt":
            raise InputError("--seconds does not apply to --only gpt.")

    import torch

    from ttsaccel.accel.devices import pick_device, pick_precision
    from ttsaccel.bench import run
    from ttsaccel.tts import models
    from ttsaccel.tts.gpt import Runtime
    from ttsaccel.tts.official.stand_in import StandIn

    chosen = pick_device(device)
    runtime, on_cpu = Runtime(chosen, pick_precision(precision, chosen)), chosen.type == "cpu"
    size = size or ("1.5" if on_cpu else "2.5")
    load = functools.partial(models.load, model) if model else functools.partial(models.build, StandIn(size))
    about = {"model": model or f"{size}, random weights", "rounds": rounds} | run.describe(runtime)
    rows: list[dict[str, Any]] = []

    def keep(results: Any) -> None:
        for row in results:
            typer.echo(f"Measured {row.name}", err=True)
            rows.append(dataclasses.asdict(row))
        gc.collect()
        torch.cuda.empty_cache()

    if only != "gpt":
        about["seconds of speech"] = length = seconds or (4 if on_cpu else 12)
        keep(run.whole_model(load, runtime, rounds, length))
    if only != "speech":
        decoder = load(Runtime(torch.device("cpu"), "float32", accel=False)).gpt.read_decoder()
        keep(run.gpt_alone(decoder, runtime, rounds))
    heading = ", ".join(f"{name} {value}" for name, value in about.items())
    typer.echo(
        json.dumps({"about": about, "rows": rows}, indent=1) if as_json else f"{heading}\n\n{table(rows, [run.THEIRS])}"
    )
