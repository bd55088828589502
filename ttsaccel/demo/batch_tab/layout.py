"""The Batch tab's layout, and what is wired to what."""

import json
from typing import Any

import gradio as gr

from ttsaccel.demo import markup
from ttsaccel.demo.batch_tab import form, routes
from ttsaccel.demo.batch_tab.jobs import BrowserJobs
from ttsaccel.demo.controls import Inputs
from ttsaccel.demo.language import label
from ttsaccel.demo.parts import DIRECT, panel, start_and_stop
from ttsaccel.demo.scripts import asset
from ttsaccel.errors import Error
from ttsaccel.tts.indextts import IndexTTS

TABLE_SCRIPTS = ("updates.js", "rows.js", "table.js")  # they share one scope
HINT = """<p class="note"><span data-say>The voice and settings are those of the Speak tab.</span>
<span data-say>A job keeps them, and brings them back.</span></p>"""


def batch_tab(blocks: gr.Blocks, tts: IndexTTS, speech_inputs: Inputs, jobs: BrowserJobs) -> None:
    with gr.Row(elem_id="batch"):
        with gr.Column(min_width=300):
            inputs = speech_inputs | form.source_inputs()
            panel("kinds", markup.note(form.KINDS) + HINT)
            restored = panel("restored")
        with gr.Column(min_width=300):
            inputs |= form.output_inputs(tts)
            render, _ = start_and_stop(label("Render"), "stop-render")  # table.js listens to Stop
            refusal = panel("refusal")
    table = gr.HTML(
        html_template=asset("batch_tab/table.html"),
        js_on_load="\n".join(asset(f"batch_tab/{name}") for name in TABLE_SCRIPTS),
        apply_default_css=False,
        elem_id="job",
    )

    def check_upload(file: str | None, request: gr.Request) -> str:
        jobs.find(request.cookies.get(routes.COOKIE)).dismiss_failure()
        try:
            form.check_kind(file)
        except Error as error:
            return markup.failure(error)
        return ""

    def start(by_component: dict[Any, Any], request: gr.Request) -> str:
        values = {name: by_component[component] for name, component in inputs.items()}
        try:
            jobs.start(request.cookies.get(routes.COOKIE), form.read(tts, values))
        except Error as error:
            return markup.failure(error)
        return ""

    inputs["file"].upload(check_upload, inputs["file"], refusal, **DIRECT)
    started = render.click(start, set(inputs.values()), refusal, **DIRECT)
    started.then(None, js="() => { document.dispatchEvent(new Event('batch-started')); }")

    kept = {name: component for name, component in inputs.items() if name != "text"}
    components = list(kept.values())
    restore = asset("batch_tab/form.js")
    occasions = {"load": blocks.load, "open": table.select, "upload": inputs["file"].upload, "render": render.click}
    for occasion, listen in occasions.items():
        script = f"(...values) => ({restore})({json.dumps(occasion)}, {json.dumps(list(kept))}, values)"
        listen(None, components, [*components, restored], js=script)
