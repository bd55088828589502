"""`ttsaccel say`"""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from ttsaccel.cli import shared
from ttsaccel.errors import InputError


def say(
    text: shared.Text = None,
    voice: shared.Voice = None,
    output: Annotated[Path, Option("--output", "-o", help="The format follows the extension.")] = Path("speech.wav"),
    file: shared.TextFile = None,
    encoding: shared.Encoding = None,
    model: shared.Model = None,
    seed: Annotated[int | None, Option(help="Repeats an earlier result.")] = None,
    lang: shared.Lang = None,
    emotion_audio: shared.EmotionAudio = None,
    emotion_text: shared.EmotionText = None,
    emotion_vector: shared.EmotionVector = None,
    emotion_weight: shared.EmotionWeight = None,
    duration: Annotated[float | None, Option(help="Fit the speech to this many seconds.")] = None,
    max_speed: shared.MaxSpeed = None,
    speed: shared.Speed = None,
    duration_factor: shared.DurationFactor = None,
    quality: shared.Quality = "exact",
    flow_steps: shared.FlowSteps = None,
    temperature: shared.Real = None,
    top_k: shared.Whole = None,
    top_p: shared.Real = None,
    num_beams: shared.Whole = None,
    repetition_penalty: shared.Real = None,
    typical_sampling: shared.TypicalSampling = None,
    typical_mass: shared.TypicalMass = None,
    max_mel_tokens: shared.MelTokens = None,
    max_text_tokens_per_segment: shared.SegmentTokens = None,
    text_normalization: shared.Normalize = True,
    accel: shared.Accel = True,
    device: shared.Device = None,
    precision: shared.Precision = "auto",
    backend: shared.Backend = "auto",
    cache_bytes: shared.CacheBytes = None,
) -> None:
    """Speak text to an audio file."""
    words = shared.read_text(text, file, encoding)
    try:
        vector = None if emotion_vector is None else [float(x) for x in emotion_vector.split(",")]
    except ValueError as error:
        raise InputError(f"--emotion-vector must be numbers with commas, not {emotion_vector!r}.") from error

    from rich.console import Console
    from rich.progress import Progress

    from ttsaccel.tts import validation
    from ttsaccel.tts.indextts import IndexTTS
    from ttsaccel.tts.planner import Planner
    from ttsaccel.tts.speech import output_path
    from ttsaccel.tts.voice_cache import open_path
    from ttsaccel.util import request_warnings

    options: dict[str, Any] = dict(
        seed=seed, lang=lang, emo_audio_prompt=emotion_audio, emo_text=emotion_text, emo_vector=vector,
        emo_alpha=emotion_weight, duration_factor=duration_factor, duration=duration, max_speed=max_speed,
        speed=speed, temperature=temperature, top_k=top_k, top_p=top_p, num_beams=num_beams,
        repetition_penalty=repetition_penalty, max_mel_tokens=max_mel_tokens, flow_steps=flow_steps,
        max_text_tokens_per_segment=max_text_tokens_per_segment, text_normalization=text_normalization,
        quality=quality, typical_sampling=typical_sampling, typical_mass=typical_mass,
    )  # fmt: skip
    # What can be refused without the model is refused before it downloads and loads.
    validation.check_order(words, voice)
    for clip in (voice, emotion_audio):
        open_path(clip)
    validation.check_kept(output_path(output), voice, emotion_audio)
    planner = Planner(model)
    with request_warnings.collect([]):  # `infer` gives them
        planner.preview(words, **options)
    model = "nano" if planner.model == "nano" else model  # the hub has been tried already
    tts = IndexTTS(model, accel=accel, device=device, precision=precision, backend=backend, cache_bytes=cache_bytes)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Speaking", visible=False)

        def show(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total, visible=total > 1)

        speech = tts.infer(words, voice, output, progress=show, **options)
    typer.echo(f"{output}: {speech.duration:.1f} s, model {speech.model}, seed {speech.seed}")
