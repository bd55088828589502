"""The speech options: the keywords of `infer`, each declared once as a field of `Options`.

The command-line flags, the manifest columns, the server's `extra_params` and the demo's sliders are derived from
these declarations. A new field becomes a keyword, a flag and a column with no further code. The server and the demo
offer it once its name is on their lists.
"""

import dataclasses
import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ttsaccel.errors import InputError
from ttsaccel.util import checks, typical

EMOTIONS = ("happy", "angry", "sad", "afraid", "disgusted", "melancholic", "surprised", "calm")
# Upstream's limit on the sum of an emotion vector. Above it, little of the speaker's own delivery is left.
ADVISED_EMOTION_SUM = 0.8
# The factors by which upstream's web page tones down the emotions that tend to distort speech, in the order above.
EMOTION_BIASES = (0.9375, 0.875, 1.0, 1.0, 0.9375, 0.9375, 0.6875, 0.5625)
QUALITIES = ("exact", "fast")
FLOW_STEPS = {"exact": 25, "fast": 12}
PACES = ("speed", "duration", "duration_factor")  # a request may set only one

# A "name" is a short word in any case, such as a language code. A "vector" has one weight for each emotion.
Kind = Literal["flag", "integer", "number", "name", "text", "clip", "vector"]


@dataclass(frozen=True)
class OptionSpec:
    """What the command line, manifests, the server and the demo need to know about one option.

    Attributes:
        kind: The type of its value, which tells each of them how to parse it.
        help: What it does, in a sentence or two.
        low: The smallest value, or the smallest weight of a vector. None if the model or the engine sets the range.
        high: The largest value or weight.
        choices: The values that a name may have, if they are the same for every model.
        alias: Its name as a flag and as a manifest column, if that differs from the keyword.
        shown_default: How `--help` describes a default that depends on the model or on another option.
        sampling: Whether it goes to the field of `accel.Sampling` with the same name, which checks its range.
        expressive: Whether it needs a model with emotion control and a flow decoder.
    """

    kind: Kind
    help: str
    low: float | None = None
    high: float = math.inf
    choices: tuple[str, ...] = ()
    alias: str | None = None
    shown_default: str | None = None
    sampling: bool = False
    expressive: bool = False

    def check(self, name: str, value: Any) -> None:
        """Check a value by the rules that hold for every model.

        Args:
            name: What the user calls the option, for the message.
            value: The value that was given.

        Raises:
            InputError: The value has the wrong type or is out of range.
        """
        if self.kind == "flag":
            checks.flag(name, value)
        elif self.kind == "text":
            checks.text(name, value)
        elif self.kind == "vector":
            self._check_vector(name, value)
        elif self.choices:
            checks.one_of(name, value, self.choices)
        elif self.low is not None:
            checks.number(name, value, self.low, self.high, whole=self.kind == "integer")

    def _check_vector(self, name: str, vector: Any) -> None:
        weights = vector.tolist() if hasattr(vector, "tolist") else vector
        if not isinstance(weights, list | tuple) or len(weights) != len(EMOTIONS):
            raise InputError(f"{name} must be 8 numbers: {', '.join(EMOTIONS)}.", param=name)
        for emotion, weight in zip(EMOTIONS, weights, strict=True):
            checks.number(f"{name}'s {emotion}", weight, self.low or 0, self.high, param=name)


def option(default: Any, kind: Kind, help: str, **details: Any) -> Any:
    """Declare a field of `Options`. `details` are further attributes of its `OptionSpec`."""
    return field(default=default, metadata={"spec": OptionSpec(kind, help, **details)})


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of one request. The defaults are those of IndexTTS 2 and 2.5; other families override some."""

    # Sampling
    seed: int | None = option(None, "integer", "Repeats an earlier result.")
    do_sample: bool = option(True, "flag", "Sample the speech codes, or take the most likely.", sampling=True)
    temperature: float = option(
        0.8, "number", "Higher values give more varied speech.", shown_default="0.8; 1.0 on 1.5", sampling=True
    )
    top_k: int = option(30, "integer", "Sample from this many of the most likely codes; 0 is all.", sampling=True)
    top_p: float = option(0.8, "number", "Sample from the most likely codes up to this probability.", sampling=True)
    num_beams: int = option(3, "integer", "The width of the beam search.", sampling=True)
    repetition_penalty: float = option(10.0, "number", "Above 1 discourages repeated codes.", sampling=True)
    length_penalty: float = option(0.0, "number", "Above 0 favours longer beams.", sampling=True)
    typical_sampling: bool = option(False, "flag", "Keep only codes of typical probability.")
    typical_mass: float = option(typical.DEFAULT_MASS, "number", "The probability that typical sampling keeps.")
    max_mel_tokens: int | None = option(
        None, "integer", "The most codes in a segment. By default it follows the text's length."
    )

    # Text. The planner sets the segment limit to None where it follows the language.
    max_text_tokens_per_segment: int | None = option(
        120, "integer", "Longer text is split.", shown_default="120; on 2.5, 60 to 120 by language"
    )
    interval_silence: float = option(
        200,
        "number",
        "Milliseconds of silence between segments.",
        low=0,
        high=600_000,
        shown_default="200; 0 on 1.5; 100 on nano",
    )
    lang: str | None = option(None, "name", "en, zh, ja, es or ar. By default it is detected.")
    text_normalization: bool = option(True, "flag", "Spell out numbers and symbols.")

    # Pace
    speed: float = option(1.0, "number", "Above 1 is faster.", low=0.25, high=4)
    duration: float | None = option(None, "number", "Fit the speech to this many seconds.", low=0.001, high=3600)
    max_speed: float = option(1.5, "number", "The fastest that speech is made to fit a duration.", low=1, high=4)
    slack: float = option(
        0.0, "number", "Seconds that speech may run past its duration before it is sped up.", low=0, high=3600
    )
    duration_factor: float = option(1.0, "number", "Above 1 is slower.", low=0.25, high=4, expressive=True)

    # Rendering
    quality: str = option(
        "exact",
        "name",
        "exact, or fast: on 2 and 2.5, fewer flow steps and a shorter flow prompt, which change the sound.",
        choices=QUALITIES,
    )
    flow_steps: int = option(
        FLOW_STEPS["exact"],
        "integer",
        "Fewer steps of the flow model are faster, and change the sound.",
        low=1,
        high=200,
        shown_default=f"{FLOW_STEPS['exact']}; {FLOW_STEPS['fast']} when fast",
        expressive=True,
    )

    # Emotion
    emo_audio_prompt: Any = option(
        None, "clip", "Take the emotion from this clip.", alias="emotion_audio", expressive=True
    )
    emo_alpha: float = option(
        1.0, "number", "How much of the emotion to use.", low=0, high=1, alias="emotion_weight", expressive=True
    )
    emo_vector: Any = option(
        None,
        "vector",
        f"8 weights, with commas: {', '.join(EMOTIONS)}.",
        low=0,
        high=1.2,
        alias="emotion_vector",
        expressive=True,
    )
    emo_text: str | None = option(
        None, "text", "Take the emotion from this description.", alias="emotion_text", expressive=True
    )
    use_emo_text: bool = option(False, "flag", "Take the emotion from the text itself.", expressive=True)
    use_random: bool = option(
        False, "flag", "Use a random example of each emotion, not the one closest to the voice.", expressive=True
    )


SPECS: dict[str, OptionSpec] = {entry.name: entry.metadata["spec"] for entry in dataclasses.fields(Options)}
SAMPLING = tuple(keyword for keyword, spec in SPECS.items() if spec.sampling)
EXPRESSIVE = tuple(keyword for keyword, spec in SPECS.items() if spec.expressive)
# The keyword behind each flag and manifest column. `use_emo_text` has neither, as `emotion_text` implies it.
KEYWORD_OF = {spec.alias or keyword: keyword for keyword, spec in SPECS.items() if keyword != "use_emo_text"}


def resolve(given: Mapping[str, Any], defaults: Options, model: str, refused: Collection[str]) -> Options:
    """Check the keywords of a request, and fill in the rest from a model's defaults.

    Args:
        given: The keywords. None stands for the default.
        defaults: The model's defaults.
        model: The model's name, for messages.
        refused: The keywords that the model cannot honour. Each may still be given its default.

    Returns:
        The complete options. The planner checks the ranges that depend on the model or the engine.

    Raises:
        InputError: A keyword is unknown or refused, a value is bad, or two keywords conflict.
    """
    checks.known_keywords(given, SPECS)
    values = {keyword: value for keyword, value in given.items() if value is not None}

    for keyword, value in values.items():
        is_default = isinstance(value, int | float) and value == getattr(defaults, keyword)
        if keyword in refused and not is_default:
            raise InputError(f"Model {model} cannot honour {keyword}; it needs IndexTTS 2 or 2.5.", param=keyword)

    for keyword, value in values.items():
        spec = SPECS[keyword]
        if spec.kind == "name" and isinstance(value, str):
            values[keyword] = value.lower()
        spec.check(keyword, values[keyword])
    typical.mass_of(values)

    if "emo_text" in values:
        values.setdefault("use_emo_text", True)
    quality = values.get("quality", defaults.quality)
    values.setdefault("flow_steps", FLOW_STEPS[quality])

    options = dataclasses.replace(defaults, **values)
    check_pace(options)
    check_emotion(options)
    return options


def soften_emotion(weights: Iterable[float], *, biased: bool = True) -> list[float]:
    """Turn the positions of eight emotion sliders into a vector that leaves room for the speaker's own delivery.

    Args:
        weights: One for each of `EMOTIONS`.
        biased: Whether to multiply them by `EMOTION_BIASES` first.

    Returns:
        The weights, scaled down together if their sum is over `ADVISED_EMOTION_SUM`.

    Raises:
        InputError: There are not eight weights.
    """
    vector = [float(weight) for weight in weights]
    if len(vector) != len(EMOTIONS):
        raise InputError(f"emo_vector must be 8 numbers: {', '.join(EMOTIONS)}.", param="emo_vector")
    if biased:
        vector = [weight * bias for weight, bias in zip(vector, EMOTION_BIASES, strict=True)]
    scale = ADVISED_EMOTION_SUM / max(sum(vector), ADVISED_EMOTION_SUM)
    return [weight * scale for weight in vector]


def check_pace(options: Options) -> None:
    """Refuse pace options that conflict, or that would have no effect."""
    if options.duration is None and options.max_speed != Options.max_speed:
        raise InputError("max_speed needs duration.", param="max_speed")
    if options.duration is None and options.slack:
        raise InputError("slack needs duration.", param="slack")
    changed = [keyword for keyword in PACES if getattr(options, keyword) != getattr(Options, keyword)]
    if len(changed) > 1:
        raise InputError(f"Give only one of {' and '.join(changed)}.", param=changed[-1])


def check_emotion(options: Options) -> None:
    """Refuse emotion options that conflict, or that would have no effect."""
    sources = []
    if options.emo_audio_prompt is not None:
        sources.append("emo_audio_prompt")
    if options.emo_vector is not None:
        sources.append("emo_vector")
    if options.use_emo_text:
        sources.append("use_emo_text")

    if len(sources) > 1:
        raise InputError(f"Give one source of emotion, not {' and '.join(sources)}.", param=sources[-1])
    if options.emo_alpha != 1 and not sources:
        raise InputError("emo_alpha needs emo_audio_prompt, emo_vector or emo_text.", param="emo_alpha")
    has_weights = options.emo_vector is not None or options.use_emo_text
    if options.use_random and not has_weights:
        raise InputError("use_random needs emo_vector or emo_text.", param="use_random")
    if options.emo_text is not None and not options.use_emo_text:
        raise InputError("emo_text cannot be used with use_emo_text=False.", param="emo_text")
