"""`ttsaccel doctor`"""

import importlib.metadata
import platform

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
    packages = ("torch", "transformers", "numba", "triton", "flash-attn")
    show("packages", ", ".join(f"{name} {installed(name)}" for name in packages))

    import torch

    from ttsaccel.accel import diagnosis
    from ttsaccel.bench import stages
    from ttsaccel.bench.speech import built_in_clip
    from ttsaccel.text.normalize.numbers import wetext_obstacle
    from ttsaccel.tts.indextts import IndexTTS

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
            plainly = "torch sees none" if torch.version.cuda else "this build of torch has no CUDA"
            show("no GPU", diagnosis.unusable_gpu() or plainly)
    show("model", tts.model)
    show("backend", engine.backend)
    show("precision", engine.precision)
    if engine.kernel_choice:
        show("step kernels", engine.kernel_choice)
        for trial in engine.kernel_choice.trials:
            show("candidate", trial)
    show("graph buckets", ", ".join(map(str, engine.buckets)) or "none")
    show("cache", f"{engine.pages[1]} pages, for up to {engine.max_rows} rows")
    for name, reason in engine.fallbacks.items():
        show("fallback", f"not {name}: {reason}")
    for name, stage in stages.audio_stages(tts.family).items():
        show(stages.LABELS[name], stages.kernels_of(stage))
    obstacle = wetext_obstacle()
    show("wetext", f"unusable, so traditional Chinese is not simplified: {obstacle}" if obstacle else "works")
    voice = built_in_clip()
    for label in ("first run", "second run"):
        speech = stages.time_stages(tts.family, lambda: tts.infer(SENTENCE, voice, seed=0)).speech
        show(label, f"{stages.describe_timings(speech.timings)}, for {speech.duration:.1f} s of speech")
