"""The page's layout, and what is wired to what."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import gradio as gr

from ttsaccel.demo import controls, speaking
from ttsaccel.demo.batch_tab.jobs import BrowserJobs
from ttsaccel.demo.batch_tab.layout import batch_tab
from ttsaccel.demo.buttons import Buttons
from ttsaccel.demo.controls import Inputs
from ttsaccel.demo.language import label
from ttsaccel.demo.parts import panel, start_and_stop
from ttsaccel.demo.scripts import asset
from ttsaccel.demo.tasks import PageTasks
from ttsaccel.tts.indextts import IndexTTS

HOUR = 3600
DAY = 24 * HOUR
NANO = """<p class="note banner">This is <b>nano</b>, the small built-in model. It speaks English only, sounds buzzy,
and does not clone voices. For IndexTTS, run <code>ttsaccel download 2.5</code>, then
<code>ttsaccel demo --model 2.5</code>. Without a GPU, choose 1.5.</p>"""
PLAYER = '<div class="live"><progress value="0" aria-label="Played"></progress><span></span></div>'
# label, language, text
EXAMPLES = [
    ("Numbers", "en", "The 7:45 train costs $12.50 today, and it will have you at the coast before the shops open."),
    ("A pause", "en", "And the winner is [pause:1s] the small red fox from across the river."),
    (
        "A story",
        "en",
        "The keeper climbed the stairs each evening to light the lamp. One night he found a letter on the top step, "
        "still damp from the sea. He read it twice, put on his coat, and went down to ready the boat.",
    ),
    ("Chinese", "zh", "今天的会议14:30开始，请大家提前十分钟到场。"),
    ("Spanish", "es", "Buenos días. El tren sale en 20 minutos, así que tenemos tiempo para un café."),
]


def theme() -> gr.themes.Base:
    """With the system's fonts, so that none is fetched."""
    sans = [gr.themes.Font(name) for name in ("system-ui", "sans-serif")]
    mono = [gr.themes.Font(name) for name in ("ui-monospace", "Consolas", "monospace")]
    return gr.themes.Default(primary_hue="indigo", neutral_hue="slate", radius_size="lg", font=sans, font_mono=mono)


def build(
    tts: IndexTTS,
    baseline: Callable[[], IndexTTS],
    tasks: PageTasks,
    jobs: BrowserJobs,
    folder: Path,
    quality: str = "exact",
) -> gr.Blocks:
    """Lay out the page for the loaded model.

    Args:
        tts: The loaded model, which decides what controls there are.
        baseline: Loads the same model with `accel=False`.
        tasks: Keeps the Speak tab's work.
        jobs: Keeps the Batch tab's work.
        folder: Holds uploads and results.
        quality: What the Quality control starts at.

    Returns:
        The page, ready to be mounted.
    """

    def leave(request: gr.Request) -> None:
        tasks.stop(request.session_hash)

    with gr.Blocks(title="ttsaccel", analytics_enabled=False, delete_cache=(HOUR, DAY)) as blocks:
        name = "nano" if tts.model == "nano" else f"IndexTTS {tts.model}"
        heading = f'<header class="top"><h1>ttsaccel</h1><p>{name} · {tts.device} · {tts.precision}</p></header>'
        panel("heading", heading + (NANO if tts.model == "nano" else ""))
        with gr.Tab("Speak"):
            inputs = speak_tab(tts, baseline, Buttons(tasks, folder), quality)
        with gr.Tab("Batch"):
            batch_tab(tts, inputs, jobs)
        keep_across_reloads(blocks, {name: inputs[name] for name in ("text", "lang") if name in inputs})
        blocks.load(None, js=asset("clips.js"))
        blocks.unload(leave)
    return blocks


def speak_tab(tts: IndexTTS, baseline: Callable[[], IndexTTS], buttons: Buttons, quality: str) -> Inputs:
    # A phone shows the three columns in this order. A wide screen puts the third under the first.
    with gr.Row(elem_id="speak"):
        with gr.Column(min_width=0):
            text = gr.Textbox(EXAMPLES[0][2], label="Text", lines=3, max_lines=10, elem_id="text")
            with gr.Row(elem_id="examples"):
                examples = {
                    gr.Button(title, size="sm"): {"text": example, "lang": lang}
                    for title, lang, example in EXAMPLES
                    if lang in tts.languages
                }
            spoken = panel("spoken", speaking.preview(tts, {"text": text.value}))
            inputs = {"text": text} | controls.voice_inputs()
        with gr.Column(min_width=0, elem_id="results"):
            speak, stop = start_and_stop(label("Speak"), "stop-speak")
            status = panel("status")
            player = gr.HTML(
                html_template=PLAYER,
                js_on_load=asset("player.js"),
                rate=tts.sample_rate,
                apply_default_css=False,
                elem_id="player",
            )
            audio = gr.Audio(label="Speech", interactive=False, buttons=[], elem_id="speech")
            with gr.Row():
                download = gr.DownloadButton("Download WAV", interactive=False, size="md", min_width=120)
                reuse = gr.Button("Reuse seed", interactive=False, size="md", min_width=120)
            figures = panel("figures")
            compare = gr.Button("Compare accel on and off", size="md")
            comparison = panel("comparison")
        with gr.Column(min_width=0):
            inputs |= controls.delivery_inputs(tts, quality)

    seed = gr.State("")
    outputs = dict(
        status=status, player=player, audio=audio, download=download, reuse=reuse, seed=seed, figures=figures
    )
    buttons.stop(stop)
    buttons.run(speak, "the speech", partial(speaking.speak, tts, buttons.folder), inputs, outputs)
    # One comparison at a time, as each loads a model.
    buttons.run(
        compare, "the comparison", partial(speaking.compare, tts, baseline), inputs, {"status": comparison}, at_once=1
    )
    reuse.click(lambda seed: seed, seed, inputs["seed"], show_progress="hidden")

    for button, example in examples.items():
        for name in example.keys() & inputs.keys():
            button.click(None, None, inputs[name], js=f"() => {json.dumps(example[name])}")

    previewed = {name: inputs[name] for name in ("text", "lang") if name in inputs}

    def preview(*values: str) -> str:
        return speaking.preview(tts, dict(zip(previewed, values, strict=True)))

    changes = [component.change for component in previewed.values()]
    gr.on(changes, preview, list(previewed.values()), spoken, show_progress="hidden", trigger_mode="always_last")
    return inputs


def keep_across_reloads(blocks: gr.Blocks, inputs: Inputs) -> None:
    """Keep the inputs' values in the browser's tab, since Gradio reloads the page when a lost connection returns."""
    for name, component in inputs.items():
        key = json.dumps(f"ttsaccel-{name}")
        component.change(None, component, None, js=f"value => {{ sessionStorage.setItem({key}, value); }}")
        blocks.load(None, component, component, js=f"value => sessionStorage.getItem({key}) ?? value")
