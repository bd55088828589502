"""The order of a check. It loads the model three times, and closes each copy before the next."""

import functools
import platform
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from ttsaccel import __version__
from ttsaccel.accel import selfcheck
from ttsaccel.accel.devices import working_on
from ttsaccel.audio import reader
from ttsaccel.audio.reader import Clip
from ttsaccel.bench import stages
from ttsaccel.bench.rows import baseline_of, describe
from ttsaccel.bench.speech import built_in_clip
from ttsaccel.bench.timing import peak_memory, seconds
from ttsaccel.check import accuracy, speaking, workarounds
from ttsaccel.check.plan import CheckPlan, plan_for
from ttsaccel.check.privacy import Redactor
from ttsaccel.check.report import CheckReport, new_folder
from ttsaccel.check.results import Finding, Results
from ttsaccel.errors import Error, FallbackWarning, SynthesisError, UnusedSpeakersWarning
from ttsaccel.models import loader
from ttsaccel.models.gpt import Runtime
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.tts.planner import Planner
from ttsaccel.tts.voice import Voice
from ttsaccel.tts.voice_cache import BUILT_IN, open_path

REFERENCE = Runtime(torch.device("cpu"), "float32", accel=False)


def read_voice(name: str | None, planner: Planner) -> Clip:
    """The clip itself, even of a saved voice, since each copy of the model must encode it afresh."""
    if name is None or name in BUILT_IN:
        return built_in_clip(name or "alto")
    source = open_path(name)
    if isinstance(source, Voice):
        return source.clip
    return reader.read(source, planner.model_config.family.clip_seconds)


def load(model: str | None, runtime: Runtime) -> IndexTTS:
    return IndexTTS(
        model,
        accel=runtime.accel,
        device=runtime.device,
        precision=runtime.precision,
        backend=runtime.backend if runtime.accel else "auto",
        cache_bytes=runtime.cache_bytes if runtime.accel else None,
    )


@contextmanager
def warnings_reported(report: CheckReport, runtime: Runtime) -> Iterator[None]:
    """A kernel that fails its self-check at start-up is replaced with only a warning. Here that is a failure."""

    def record(warning: Warning | str, *_: Any) -> None:
        if isinstance(warning, FallbackWarning):
            report.fail("kernels", "start-up", str(warning), workarounds.for_kernels(runtime))
        elif isinstance(warning, UnusedSpeakersWarning):
            report.note(str(warning), for_files=str(UnusedSpeakersWarning(warning.path, ["<speakers>"])))
        else:
            report.note(str(warning))

    with warnings.catch_warnings():
        warnings.filterwarnings("always", category=FallbackWarning)
        warnings.filterwarnings("ignore", module="ttsaccel$")  # about one request: `speak_all` notes those itself
        warnings.showwarning = record  # type: ignore[assignment]
        yield


def check_kernels(tts: IndexTTS, runtime: Runtime, report: CheckReport) -> None:
    """Run each stage's self-check at this model's shapes."""
    engine = tts.engine
    assert engine is not None
    self_checks = [("gpt", engine.backend, functools.partial(selfcheck.check, engine.scheduler.runner))]
    for name, stage in stages.audio_stages(tts.family).items():
        if hasattr(stage, "self_check"):
            self_checks.append((name, stage.kernels, stage.self_check))
    for name, kernels, self_check in self_checks:
        label = stages.LABELS[name]
        report.results.about[f"{label} kernels"] = kernels
        with report.attempt(label, "self-check", workarounds.for_kernels(runtime)), working_on(tts.device):
            self_check()
            report.add(Finding(stage=label, subject="self-check", passed=True, detail=kernels))
    if engine.kernel_choice:
        report.results.about["step kernels"] = str(engine.kernel_choice)
        report.note(f"The kernels of the decode step: {engine.kernel_choice}")
        for trial in engine.kernel_choice.trials:
            report.note(f"A candidate for {trial}")
    for name, reason in engine.fallbacks.items():
        report.note(f"The engine does not use {name}: {reason}")


def check_engine(
    tts: IndexTTS, runtime: Runtime, clip: Clip, plan: CheckPlan, report: CheckReport
) -> accuracy.Recording:
    """Run every step that needs the model under test, and return what is to be compared with float32."""
    check_kernels(tts, runtime, report)
    recording = accuracy.Recording(stages.precisions(tts.family, runtime))
    workaround = workarounds.for_accuracy(runtime)
    with report.attempt(stages.LABELS["voice"], "encoding", workaround):
        report.figure("seconds to encode the voice, the first time", seconds(lambda: tts.voice(clip), tts.device))
        recording.voice = tts.voice(clip).features
    if not recording.voice:
        return recording
    with report.attempt(stages.LABELS["gpt"], "decoding", workaround):
        recording.decoded = accuracy.record_gpt(tts, clip, plan)
    recording.calls = accuracy.record_audio(tts, clip, plan, report, workaround)  # which also warms every stage
    speaking.speak_all(tts, runtime, clip, plan, report)
    peak = peak_memory(tts.device)
    if peak is None:
        report.note("This system does not report peak memory.")
    else:
        memory = "GPU" if tts.device.type == "cuda" else "host"
        report.figure(f"peak GB of {memory} memory with the engine", peak)
    return recording


def check_model(model: str | None, runtime: Runtime, clip: Clip, plan: CheckPlan, report: CheckReport) -> None:
    try:
        tts = load(model, runtime)
    except SynthesisError as error:
        report.fail("engine", "loading", str(error), "use --no-accel, or else --device cpu")
        return
    with tts:
        recording = check_engine(tts, runtime, clip, plan, report)
    workaround = "free some memory, and check again"
    with report.attempt("float32", "running on the CPU", workaround), load(model, REFERENCE) as reference:
        accuracy.compare(reference, clip, recording, report, workarounds.for_accuracy(runtime))
    plain = baseline_of(runtime)
    workaround = workarounds.for_mode(speaking.BASELINE_MODE, runtime)
    with report.attempt("speech", speaking.BASELINE_MODE, workaround), load(model, plain) as baseline:
        speaking.warm_up(baseline, clip)
        speaking.speak_all(baseline, plain, clip, plan, report)
    speaking.sum_up(report)


def run_check(
    model: str | None,
    voice: str | None,
    output: Path | None,
    runtime: Runtime,
    whisper: str | None,
    show: Callable[[str], object],
) -> CheckReport:
    """Check a model on this machine, and write the report as it goes.

    Args:
        model: As `IndexTTS` takes it.
        voice: The path of a clip or a saved voice, or a built-in name.
        output: The report's folder. By default it is a new one in the current folder.
        runtime: Where and how the model runs.
        whisper: The Whisper model that transcribes the examples, or None for none.
        show: Prints a line.

    Returns:
        The finished report. A stage that fails is a finding in it, and not an error.

    Raises:
        InputError: The model, the voice, a setting or the folder cannot be used.
        UnavailableError: This machine lacks the backend that was asked for.
    """
    model = loader.resolve(model)
    planner = Planner(model)
    clip = read_voice(voice, planner)
    about = {
        "ttsaccel": __version__,
        "model": planner.model,
        "seconds of reference": round(len(clip.samples) / clip.rate, 1),
        "system": platform.platform(),
        "python": platform.python_version(),
        **describe(runtime),
    }
    folder = new_folder(output)
    private_names = [name for name in (model, voice, whisper, str(folder)) if name]
    report = CheckReport(folder, Results(about), show, Redactor(private_names))
    report.save()
    show(", ".join(f"{name} {value}" for name, value in about.items()))
    show(f"Writing the report to {folder}")
    with warnings_reported(report, runtime):
        try:
            check_model(model, runtime, clip, plan_for(planner, runtime.device), report)
        except Error:
            if not report.results.findings:
                report.discard()
            raise
        if whisper:
            from ttsaccel.check import listening  # it needs packages that a bare GPU machine lacks

            with report.attempt("Whisper", "listening", "name another --verify-model, or leave out --verify"):
                listening.listen(whisper, planner, runtime, report)
    report.results.status = "failed" if report.results.failures else "passed"
    report.save()
    return report
