"""The Speak tab's layout, and what is wired to what.

No event uses Gradio's queue, state or `unload`, each of which holds a connection open: see tasks.py.
"""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr

from ttsaccel.demo import controls, speaking
from ttsaccel.demo.controls import Inputs, Values
from ttsaccel.demo.language import label
from ttsaccel.demo.parts import DIRECT, panel, start_and_stop
from ttsaccel.demo.tasks import PageTask, PageTasks
from ttsaccel.tts.indextts import IndexTTS

PLAYER = """<div class="live">
<span data-say>Playing</span><progress value="0" aria-label="Played"></progress><span class="time"></span>
</div>"""
SHOWN_SEED = "() => document.querySelector('#figures .facts > :last-child dd').textContent"
# title, language, text
EXAMPLES = [
    (
        label("Numbers"),
        "en",
        "The 7:45 train costs $12.50 today, and it will have you at the coast before the shops open.",
    ),
    (label("A pause"), "en", "And the winner is [pause:1s] the small red fox from across the river."),
    (
        label("A story"),
        "en",
        "The keeper climbed the stairs each evening to light the lamp. One night he found a letter on the top step, "
        "still damp from the sea. He read it twice, put on his coat, and went down to ready the boat.",
    ),
    (label("Chinese"), "zh", "今天的会议14:30开始，请大家提前十分钟到场。"),
    (label("Spanish"), "es", "Buenos días. El tren sale en 20 minutos, así que tenemos tiempo para un café."),
]
DETECTED = ("en", "zh")  # the examples' languages that need not be named


def build(
    blocks: gr.Blocks, tts: IndexTTS, baseline: Callable[[], IndexTTS], tasks: PageTasks, folder: Path, quality: str
) -> Inputs:
    """Lay out the tab, and return its inputs by name. The arguments are those of `page.build`."""
    # A phone shows the three columns in this order. A wide screen puts the third under the first.
    with gr.Row(elem_id="speak"):
        with gr.Column(min_width=0):
            text = gr.Textbox(EXAMPLES[0][2], label=label("Text"), lines=3, max_lines=10, elem_id="text")
            with gr.Row(elem_id="examples"):
                examples = {
                    gr.Button(title, size="sm"): (lang, example)
                    for title, lang, example in EXAMPLES
                    if lang in tts.languages
                }
            spoken = panel("spoken", speaking.preview(tts, {"text": text.value}))
            inputs = {"text": text} | controls.voice_inputs()
        with gr.Column(min_width=0, elem_id="results"):
            speak, _ = start_and_stop(label("Speak"), "stop-speak", "start-speak")
            panel("status", '<div class="status"></div>')
            reuse = speech_outputs(blocks, tts, tasks)
            compare = gr.Button(
                label("Compare accel on and off"), size="md", elem_id="start-compare", elem_classes="needs-uploads"
            )
            panel("comparison", '<div class="status"></div>')
        with gr.Column(min_width=0):
            inputs |= controls.delivery_inputs(tts, quality)

    start_on_click(speak, "speak", partial(speaking.speak, tts, folder), inputs, tasks)
    start_on_click(compare, "compare", partial(speaking.compare, tts, baseline), inputs, tasks)
    reuse.click(None, None, inputs["seed"], js=SHOWN_SEED)
    connect_examples(examples, inputs)
    connect_preview(tts, inputs, spoken)
    keep_across_reloads(blocks, inputs)
    return inputs


def speech_outputs(blocks: gr.Blocks, tts: IndexTTS, tasks: PageTasks) -> gr.Button:
    """Lay out the players and figures, which show the tab's last speech. Returns the Reuse seed button."""
    player = gr.HTML(
        html_template=PLAYER,
        js_on_load=f"ttsaccel.attachPlayer(element, {tts.sample_rate}, () => trigger('submit'));",
        apply_default_css=False,
        elem_id="player",
    )
    audio = gr.Audio(label=label("Speech"), interactive=False, buttons=[], elem_id="speech")
    with gr.Row():
        download = gr.DownloadButton(label("Download WAV"), interactive=False, size="md", min_width=120)
        reuse = gr.Button(label("Reuse seed"), interactive=False, size="md", min_width=120)
    figures = panel("figures")

    def show(token: str) -> object:
        task = tasks.find(token)
        if task is None or task.result is None or not task.result.path.exists():
            return gr.skip()
        path = str(task.result.path)
        return {
            audio: gr.update(value=path, playback_position=0),
            download: gr.update(value=path, interactive=True),
            reuse: gr.update(interactive=True),
            figures: task.result.figures(),
        }

    outputs = [audio, download, reuse, figures]
    shown = gr.on(
        [blocks.load, player.submit],
        show,
        gr.Textbox(visible=False),
        outputs,
        js="() => ttsaccel.recall('speech') ?? ''",
        trigger_mode="always_last",
        **DIRECT,
    )
    shown.then(None, js="() => { document.dispatchEvent(new Event('speech-shown')); }")
    return reuse


def start_on_click(
    button: gr.Button, kind: str, work: Callable[[Values, PageTask], str], inputs: Inputs, tasks: PageTasks
) -> None:
    """Make a click start a task with the inputs' values, and hand its token to speak.js."""

    def start(by_component: dict[object, Any], request: gr.Request) -> str:
        values = {name: by_component[component] for name, component in inputs.items()}
        return tasks.start(request.session_hash, kind, partial(work, values)).token

    token = gr.Textbox(visible=False)
    started = button.click(start, set(inputs.values()), token, trigger_mode="multiple", **DIRECT)
    started.then(None, token, None, js=f"token => {{ ttsaccel.follow({kind!r}, token); }}")


def connect_examples(examples: dict[gr.Button, tuple[str, str]], inputs: Inputs) -> None:
    """An example sets the text, and a language that lasts until the text is replaced or the user picks another."""
    text = inputs["text"]
    lang = inputs.get("lang")
    for button, (code, example) in examples.items():
        quoted = json.dumps(example)
        button.click(None, None, text, js=f"() => {quoted}")
        if lang is not None:
            choice = controls.DETECT if code in DETECTED else code
            button.click(None, None, lang, js=f"() => {{ ttsaccel.keep('example', {quoted}); return {choice!r}; }}")
    if lang is not None:
        detect = f"text => ttsaccel.replacesExample(text) ? {controls.DETECT!r} : {{__type__: 'update'}}"
        text.change(None, text, lang, js=detect, trigger_mode="always_last")  # `input` misses text that is not typed
        lang.select(None, js="() => { ttsaccel.keep('example', null); }")


def connect_preview(tts: IndexTTS, inputs: Inputs, spoken: gr.HTML) -> None:
    previewed = {name: inputs[name] for name in ("text", "lang") if name in inputs}

    def preview(*values: str) -> str:
        return speaking.preview(tts, dict(zip(previewed, values, strict=True)))

    changes = [component.change for component in previewed.values()]
    gr.on(changes, preview, list(previewed.values()), spoken, trigger_mode="always_last", **DIRECT)


def keep_across_reloads(blocks: gr.Blocks, inputs: Inputs) -> None:
    """Keep the inputs' values in the browser's tab. The page is reloaded after a restart, and to switch language."""
    descriptions = []
    for name, component in inputs.items():
        choices = None
        if isinstance(component, gr.Radio | gr.Dropdown):
            choices = [value for _, value in component.choices]
        descriptions.append({"name": name, "choices": choices})
        changed = f"value => {{ ttsaccel.keepInput({name!r}, value, {json.dumps(component.value)}); }}"
        component.change(None, component, None, js=changed, trigger_mode="always_last")
    blocks.load(None, None, list(inputs.values()), js=f"() => ttsaccel.recallInputs({json.dumps(descriptions)})")
