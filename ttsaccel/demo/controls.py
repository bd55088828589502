"""The inputs that the loaded model has, and how their values become keywords."""

from typing import Any

import gradio as gr

from ttsaccel.demo.language import label, say
from ttsaccel.demo.parts import DIRECT
from ttsaccel.errors import InputError
from ttsaccel.options import EMOTIONS, FLOW_STEPS, QUALITIES, SPECS, Options, soften_emotion
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.tts.voice_cache import BUILT_IN

LONGEST = 10_000  # characters, some ten minutes of speech
EMOTION_STRENGTH = 0.65  # where the slider starts, as on upstream's page; the library's default is 1
OWN = "my clip"
DETECT = "detect"
AS_VOICE = "Voice's own"
FROM_SLIDERS = "Sliders"
FROM_WORDS = "Description"
FROM_CLIP = "Clip"
SOURCES = (AS_VOICE, FROM_SLIDERS, FROM_WORDS, FROM_CLIP)  # of emotion
LANGUAGES = {"en": "English", "zh": "Chinese", "ja": "Japanese", "es": "Spanish", "ar": "Arabic", "yue": "Cantonese"}
# keyword: label, least, most, step. These cover the useful part of each option's range; the defaults are the model's.
SLIDERS = {
    "temperature": ("Temperature", 0, 2, 0.05),
    "top_p": ("Top-p", 0.05, 1, 0.05),
    "top_k": ("Top-k", 0, 100, 1),
    "num_beams": ("Beams", 1, 16, 1),
    "repetition_penalty": ("Repeat penalty", 1, 20, 0.5),
    "flow_steps": ("Flow steps", 1, 50, 1),
}
# It keeps the steps itself, as a slider in a closed section reports no change.
STEPS_OF_QUALITY = """quality => {
  const steps = ttsaccel.flowSteps[quality];
  ttsaccel.keep("flow_steps", steps);
  return steps;
}"""
Inputs = dict[str, Any]  # components by name
Values = dict[str, Any]  # what they hold, by the same names


def voice_inputs() -> Inputs:
    with gr.Group():
        voice = gr.Radio([*BUILT_IN, (label(OWN), OWN)], value=next(iter(BUILT_IN)), label=label("Voice"))
        clip = clip_input(label("My clip: a few seconds of clear speech"), "clip")
    # From the start of a recording, so that an early Speak asks for the clip and does not use another voice.
    gr.on([clip.upload, clip.start_recording, clip.stop_recording], None, None, voice, js=f"() => {OWN!r}")
    clip.clear(None, None, voice, js=f"() => {voice.value!r}")
    return {"voice": voice, "clip": clip}


def clip_input(title: str, name: str) -> gr.Audio:
    # A path and no format: any other choice makes Gradio decode the clip, with an ffmpeg program.
    return gr.Audio(label=title, type="filepath", buttons=[], elem_id=name, elem_classes="clip")


def option_slider(keyword: str, value: float | None = None, **layout: Any) -> gr.Slider:
    """Make a slider over the whole range of a speech option, set to `value` or else its default."""
    spec = SPECS[keyword]
    if value is None:
        value = getattr(Options, keyword)
    return gr.Slider(spec.low or 0, spec.high, value, step=0.05, **layout)


def delivery_inputs(tts: IndexTTS, quality: str) -> Inputs:
    inputs: Inputs = {}
    with gr.Row():
        if len(tts.languages) > 1:
            choices = [(label("Detect"), DETECT), *((label(LANGUAGES.get(code, code)), code) for code in tts.languages)]
            inputs["lang"] = gr.Dropdown(choices, value=DETECT, label=label("Language"), min_width=150)
        inputs["speed"] = option_slider("speed", label=label("Speed"), scale=2, min_width=190)
        # Text, because a browser's numbers would round a large seed.
        inputs["seed"] = gr.Textbox(label=label("Seed"), placeholder=label("Random"), max_lines=1, min_width=130)
    if "emo_vector" in tts.keywords:
        with gr.Accordion(label("Emotion"), open=True):
            inputs |= emotion_inputs()
    if "flow_steps" in tts.keywords:  # the other models have one quality, and stream exactly anyway
        info = label("Fast takes fewer flow steps and a shorter flow prompt, which changes the sound.")
        choices = [(label(name.title()), name) for name in QUALITIES]
        inputs["quality"] = gr.Radio(choices, value=quality, label=label("Quality"), info=info, elem_id="quality")
        info = label("Starts later, but has no gaps inside a sentence, and sounds exactly as unstreamed speech does.")
        inputs["exact"] = gr.Checkbox(label=label("Play whole segments"), info=info)
    defaults = tts.defaults | {"flow_steps": FLOW_STEPS[quality]}
    with gr.Accordion(label("Sampling"), open=False), gr.Row():
        for name, (title, least, most, step) in SLIDERS.items():
            if name in tts.keywords:
                layout: dict[str, Any] = {"label": label(title), "min_width": 200, "elem_id": name.replace("_", "-")}
                inputs[name] = gr.Slider(least, most, defaults[name], step=step, **layout)
    if "quality" in inputs:  # the slider's value is always sent, and wins over the quality's
        inputs["quality"].input(None, inputs["quality"], inputs["flow_steps"], js=STEPS_OF_QUALITY)
    return inputs


def emotion_inputs() -> Inputs:
    choices = [(label(source), source) for source in SOURCES]
    inputs: Inputs = {"emotion": gr.Radio(choices, value=AS_VOICE, label=label("Emotion from"), show_label=False)}
    with gr.Row(visible=False) as sliders:
        for name in EMOTIONS:
            inputs[name] = gr.Slider(0, 1, 0, step=0.05, label=label(name.title()), min_width=200, buttons=[])
    with gr.Row(visible=False) as words:
        inputs["emo_text"] = gr.Textbox(
            label=label("How it should sound"), placeholder=label("Leave empty to judge by the text")
        )
    with gr.Row(visible=False) as clip:
        inputs["emo_audio_prompt"] = clip_input(label("A clip with the emotion"), "emotion-clip")
    with gr.Row(visible=False) as strength:
        inputs["emo_alpha"] = option_slider("emo_alpha", EMOTION_STRENGTH, label=label("Strength"), buttons=[])

    def show(source: str) -> list[dict[str, Any]]:
        shown = (source == FROM_SLIDERS, source == FROM_WORDS, source == FROM_CLIP, source != AS_VOICE)
        return [gr.update(visible=visible) for visible in shown]

    rows = [sliders, words, clip, strength]
    inputs["emotion"].change(show, inputs["emotion"], rows, trigger_mode="always_last", **DIRECT)
    return inputs


def text(values: Values) -> str:
    words = values["text"] or ""
    if not words.strip():
        raise InputError(say("Type some text to speak."))
    if len(words) > LONGEST:
        raise InputError(
            say(
                "The text has {count:,} characters. For more than {most:,}, use the Batch tab.",
                count=len(words),
                most=LONGEST,
            )
        )
    return words


def voice(values: Values) -> str:
    if values["voice"] == OWN and not values["clip"]:
        raise InputError(say("Upload or record a clip, or pick a built-in voice."))
    if values["voice"] == OWN:
        return values["clip"]
    return values["voice"]


def lang(values: Values) -> str | None:
    return None if values.get("lang") == DETECT else values.get("lang")


def keywords(values: Values) -> dict[str, Any]:
    """Turn the controls' values into keywords of `infer`.

    Raises:
        InputError: The seed is not a whole number, or the emotion's clip is missing.
    """
    options = {name: values[name] for name in ("speed", "quality", *SLIDERS) if name in values}
    options["lang"] = lang(values)
    seed = (values["seed"] or "").strip()
    if seed:
        if not seed.isdecimal() or len(seed) > 20:
            raise InputError(
                say("The seed must be a whole number, not {seed!r}. Leave it empty for a new one.", seed=seed[:40])
            )
        options["seed"] = int(seed)
    source = values.get("emotion", AS_VOICE)
    if source == FROM_SLIDERS:
        options["emo_vector"] = soften_emotion(values[name] for name in EMOTIONS)
    elif source == FROM_WORDS:
        description = (values["emo_text"] or "").strip()
        options["use_emo_text"] = True
        options["emo_text"] = description or None
    elif source == FROM_CLIP:
        if not values["emo_audio_prompt"]:
            raise InputError(say("Upload or record a clip to take the emotion from."))
        options["emo_audio_prompt"] = values["emo_audio_prompt"]
    if source != AS_VOICE:
        options["emo_alpha"] = values["emo_alpha"]
    return options
