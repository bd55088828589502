"""`ttsaccel doctor`"""

import importlib.metadata
import platform
import wave

import typer

from ttsaccel import __version__
from ttsaccel.cli import shared

SENTENCE = "The quick brown fox jumps over the lazy dog."


def installed(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "absent"


def doctor(
    model: shared.Model = "nano",
    device: shared.Device = None,
    precision: shared.Precision = "auto",
    backend: shared.Backend = "auto",
) -> None:
    """Show what the engine runs on and why, and time each stage."""

    def show(name: str, value: object) -> None:
        typer.echo(f"{name + ':':<15}{value}")

    show("ttsaccel", f"{__version__}, Python {platform.python_version()}, {platform.platform()}")
    show(
        "packages",
        ", ".join(f"{name} {installed(name)}" for name in ("torch", "transformers", "numba", "triton", "flash-attn")),
    )

    import numpy as np
    import torch

    from ttsaccel.tts.indextts import IndexTTS
    from ttsaccel.tts.voices import BUILT_IN

    tts = IndexTTS(model, device=device, precision=precision, backend=backend)
    engine = tts.engine
    assert engine is not None
    if tts.device.type == "cuda":
        card = torch.cuda.get_device_properties(tts.device)
        show(
            "device",
            f"{tts.device}, {card.name}, capability {card.major}.{card.minor}, {card.total_memory / 2**30:.1f} GiB",
        )
    else:
        show("device", f"{tts.device}, {torch.get_num_threads()} threads")
        if device is None and tts.device.type == "cpu":
            show("no GPU", "torch sees none" if torch.version.cuda else "this build of torch has no CUDA")
    show("model", tts.model)
    show("backend", engine.backend)
    show("precision", engine.precision)
    show("graph buckets", ", ".join(map(str, engine.buckets)) or "none")
    show("cache", f"{engine.pages[1]} pages, for up to {engine.max_rows} rows")
    for name, reason in engine.fallbacks.items():
        show("fallback", f"not {name}: {reason}")
    with wave.open(str(BUILT_IN["alto"])) as file:  # a broken audio library must not hide the rest
        voice = np.frombuffer(file.readframes(file.getnframes()), "<i2"), file.getframerate()
    first, warm = (tts.infer(SENTENCE, voice, seed=0) for _ in range(2))
    for label, speech in (("first run", first), ("second run", warm)):
        stages = ", ".join(f"{stage} {seconds:.3f} s" for stage, seconds in speech.timings.items())
        show(label, f"{stages}, for {speech.duration:.1f} s of speech")
