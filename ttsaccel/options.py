"""The keywords of `infer`, checked against what the loaded model can do."""

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ttsaccel.errors import InputError
from ttsaccel.util import checks, typical

EMOTIONS = ("happy", "angry", "sad", "afraid", "disgusted", "melancholic", "surprised", "calm")
SAMPLING = ("do_sample", "temperature", "top_k", "top_p", "num_beams", "repetition_penalty", "length_penalty")
QUALITIES = ("exact", "fast")
FLOW_STEPS = {"exact": 25, "fast": 12}
# These need a model that has emotion and a flow decoder.
EXPRESSIVE = (
    "duration_factor",
    "flow_steps",
    "emo_audio_prompt",
    "emo_alpha",
    "emo_vector",
    "emo_text",
    "use_emo_text",
    "use_random",
)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The defaults are those of IndexTTS 2 and 2.5; other families override some."""

    seed: int | None = None
    do_sample: bool = True
    temperature: float = 0.8
    top_k: int = 30
    top_p: float = 0.8
    num_beams: int = 3
    repetition_penalty: float = 10.0
    length_penalty: float = 0.0
    typical_sampling: bool = False
    typical_mass: float = typical.DEFAULT_MASS
    max_mel_tokens: int | None = None  # by default it follows the text's length
    max_text_tokens_per_segment: int | None = 120  # the planner leaves it None where it follows the language
    interval_silence: float = 200  # ms
    lang: str | None = None
    text_normalization: bool = True
    speed: float = 1.0
    duration: float | None = None  # seconds
    max_speed: float = 1.5  # to meet a duration
    duration_factor: float = 1.0
    quality: str = "exact"
    flow_steps: int = FLOW_STEPS["exact"]  # it follows `quality` unless it is given
    emo_audio_prompt: Any = None
    emo_alpha: float = 1.0
    emo_vector: Any = None
    emo_text: str | None = None
    use_emo_text: bool = False
    use_random: bool = False


def resolve(given: Mapping[str, Any], defaults: Options, model: str, refused: Collection[str]) -> Options:
    """None stands for the default. A refused keyword may still be given its default."""
    checks.known_keywords(given, [field.name for field in dataclasses.fields(Options)])
    given = {name: value for name, value in given.items() if value is not None}
    for name in given.keys() & set(refused):
        if not isinstance(given[name], int | float) or given[name] != getattr(defaults, name):
            raise InputError(f"Model {model} cannot honour {name}; it needs IndexTTS 2 or 2.5.")
    if isinstance(given.get("lang"), str):
        given["lang"] = given["lang"].lower()
    if "emo_text" in given:
        given.setdefault("use_emo_text", True)
    options = dataclasses.replace(defaults, **given)
    checks.one_of("quality", options.quality, QUALITIES)
    if "flow_steps" not in given:
        options = dataclasses.replace(options, flow_steps=FLOW_STEPS[options.quality])
    typical.mass_of(given)
    checks.number("interval_silence", options.interval_silence, 0, 600_000)
    check_pace(options)
    checks.number("flow_steps", options.flow_steps, 1, 200, whole=True)
    for name in ("text_normalization", "use_emo_text", "use_random"):
        checks.flag(name, getattr(options, name))
    check_emotion(options)
    return options


def check_pace(options: Options) -> None:
    checks.number("speed", options.speed, 0.25, 4)
    checks.number("duration_factor", options.duration_factor, 0.25, 4)
    checks.number("max_speed", options.max_speed, 1, 4)
    if options.duration is not None:
        checks.number("duration", options.duration, 0.001, 3600)
    elif options.max_speed != Options.max_speed:
        raise InputError("max_speed needs duration.")
    given = [
        name for name in ("speed", "duration", "duration_factor") if getattr(options, name) != getattr(Options, name)
    ]
    if len(given) > 1:
        raise InputError(f"Give only one of {' and '.join(given)}.")


def check_emotion(options: Options) -> None:
    checks.number("emo_alpha", options.emo_alpha, 0, 1)
    sources = [name for name in ("emo_audio_prompt", "emo_vector") if getattr(options, name) is not None]
    sources += ["use_emo_text"] * options.use_emo_text
    if len(sources) > 1:
        raise InputError(f"Give one source of emotion, not {' and '.join(sources)}.")
    if options.emo_alpha != 1 and not sources:
        raise InputError("emo_alpha needs emo_audio_prompt, emo_vector or emo_text.")
    if options.use_random and sources in ([], ["emo_audio_prompt"]):
        raise InputError("use_random needs emo_vector or emo_text.")
    if options.emo_text is not None:
        if not options.use_emo_text:
            raise InputError("emo_text cannot be used with use_emo_text=False.")
        if not isinstance(options.emo_text, str) or not options.emo_text.strip():
            raise InputError(f"emo_text must be some text, not {options.emo_text!r}.")
    if (vector := options.emo_vector) is not None:
        weights = vector.tolist() if hasattr(vector, "tolist") else vector
        if not isinstance(weights, list | tuple) or len(weights) != len(EMOTIONS):
            raise InputError(f"emo_vector must be 8 numbers: {', '.join(EMOTIONS)}.")
        for name, weight in zip(EMOTIONS, weights, strict=True):
            checks.number(f"emo_vector's {name}", weight, 0, 1.2)
