"""The `/gen_single` endpoint of Gradio's API, which programs written for upstream's web page call."""

import inspect
from pathlib import Path
from typing import Any

import gradio as gr

from ttsaccel.demo import controls, markup, speaking
from ttsaccel.demo.controls import Inputs, Values
from ttsaccel.demo.tasks import PageTasks, UserCancelled
from ttsaccel.errors import Error, InputError
from ttsaccel.options import EMOTIONS, soften_emotion
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.util.cancellation import interruptible

AT_ONCE = 8  # calls, which the engine decodes together. Others wait in Gradio's queue.
# What clients send as `emo_control_method`. Upstream takes those of its page's language.
EMOTION_SOURCES = {
    "Same as the voice reference": controls.AS_VOICE,
    "Use emotion reference audio": controls.FROM_CLIP,
    "Use emotion vectors": controls.FROM_SLIDERS,
    "Use text description to control emotion": controls.FROM_WORDS,
    "与音色参考音频相同": controls.AS_VOICE,
    "使用情感参考音频": controls.FROM_CLIP,
    "使用情感向量控制": controls.FROM_SLIDERS,
    "使用情感描述文本控制": controls.FROM_WORDS,
}
WEIGHTS = tuple(f"vec{number + 1}" for number in range(len(EMOTIONS)))
# Upstream leaves its last parameters unnamed, so Gradio names them by position.
KEYWORD_OF = {
    "param_18": "do_sample",
    "param_19": "top_p",
    "param_20": "top_k",
    "param_21": "temperature",
    "param_22": "length_penalty",
    "param_23": "num_beams",
    "param_24": "repetition_penalty",
    "param_25": "max_mel_tokens",
}
# At upstream's defaults these two are left to the model, whose limits follow the text's language and length.
LIMITS = {"max_text_tokens_per_segment": 120, "max_mel_tokens": 1500}


def add(tts: IndexTTS, tasks: PageTasks, folder: Path) -> None:
    """Add the endpoint to the page that is being built. Its components only describe it, and are never shown."""
    with gr.Column(visible=False):
        inputs = parameters(tts)
        output = gr.Audio(label="speech")
        button = gr.Button()

    def gen_single(*given: Any) -> dict[str, Any]:
        values = dict(zip(inputs, given, strict=True))
        try:
            text = controls.text(values)
            if not values["prompt"]:
                raise InputError("prompt must be a clip of the voice.")
            with interruptible(tasks.check_open):
                speech = tts.infer(text, values["prompt"], **keywords(values))
        except Error as error:
            raise gr.Error(markup.hide_folder(str(error), folder), print_exception=False) from None
        except UserCancelled:
            raise gr.Error("The demo was stopped.", print_exception=False) from None
        for warning in speech.warnings:
            gr.Warning(warning)
        # Clients read the file's path from this update's "value".
        return gr.update(value=str(speaking.save(speech, folder)), visible=True)

    # Gradio takes the parameters' names from the signature. With None as their default, a client may omit them.
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(name, kind, default=None) for name in inputs])
    gen_single.__signature__ = signature  # type: ignore[attr-defined]
    button.click(gen_single, list(inputs.values()), output, api_name="gen_single", concurrency_limit=AT_ONCE)


def parameters(tts: IndexTTS) -> Inputs:
    """The endpoint's parameters, in upstream's order. `infer` checks the numbers' ranges."""
    defaults = tts.defaults | LIMITS
    names_language = tts.model == "2.5"
    languages = [code.upper() for code in tts.languages]
    inputs: Inputs = {
        "emo_control_method": gr.Radio(list(EMOTION_SOURCES), value=next(iter(EMOTION_SOURCES))),
        "prompt": gr.Audio(type="filepath"),
        "text": gr.Textbox(),
        "lang_choice": gr.Dropdown(languages, value="ZH" if names_language else None),
        "emo_ref_path": gr.Audio(type="filepath"),
        "emo_weight": gr.Number(controls.EMOTION_STRENGTH),
        **{name: gr.Slider(0, 1, 0.0) for name in WEIGHTS},
        "emo_text": gr.Textbox(""),
        "emo_random": gr.Checkbox(False),
        "max_text_tokens_per_segment": gr.Number(defaults["max_text_tokens_per_segment"], precision=0),
        "duration_factor": gr.Number(1.0),
    }
    for name, keyword in KEYWORD_OF.items():
        if keyword == "do_sample":
            inputs[name] = gr.Checkbox(bool(defaults[keyword]))
        else:
            is_whole = keyword in ("top_k", "num_beams", "max_mel_tokens")
            inputs[name] = gr.Number(defaults[keyword], precision=0 if is_whole else None)
    if not names_language:  # upstream then has no such parameter, so it must take no other's position
        inputs["lang_choice"] = inputs.pop("lang_choice")
    for name, component in inputs.items():
        component.label = KEYWORD_OF.get(name, name)
    return inputs


def keywords(values: Values) -> dict[str, Any]:
    """Turn a call's values into keywords of `infer`. Clients send every source of emotion, and choose one."""
    options = {keyword: values[name] for name, keyword in KEYWORD_OF.items()}
    options["max_text_tokens_per_segment"] = values["max_text_tokens_per_segment"]
    options["duration_factor"] = values["duration_factor"]
    options["lang"] = values["lang_choice"]
    for keyword, default in LIMITS.items():
        if options[keyword] == default:
            del options[keyword]

    source = EMOTION_SOURCES.get(values["emo_control_method"])
    if source == controls.FROM_CLIP and values["emo_ref_path"]:
        options["emo_audio_prompt"] = values["emo_ref_path"]
    elif source == controls.FROM_SLIDERS:
        options["emo_vector"] = soften_emotion(values[name] for name in WEIGHTS)
        options["use_random"] = values["emo_random"]
    elif source == controls.FROM_WORDS:
        options["use_emo_text"] = True
        options["emo_text"] = (values["emo_text"] or "").strip() or None
        options["use_random"] = values["emo_random"]
    else:
        return options
    return options | {"emo_alpha": values["emo_weight"]}
