"""The Batch tab's layout, and what is wired to what."""

from typing import Any

import gradio as gr

from ttsaccel.demo import markup
from ttsaccel.demo.batch_tab import form, routes
from ttsaccel.demo.batch_tab.jobs import BrowserJobs
from ttsaccel.demo.controls import Inputs
from ttsaccel.demo.language import label
from ttsaccel.demo.parts import panel, start_and_stop
from ttsaccel.demo.scripts import asset
from ttsaccel.errors import Error
from ttsaccel.tts.indextts import IndexTTS


def batch_tab(tts: IndexTTS, speech_inputs: Inputs, jobs: BrowserJobs) -> None:
    with gr.Row(elem_id="batch"):
        with gr.Column(min_width=300):
            inputs = speech_inputs | form.source_inputs()
            panel("kinds", markup.note(f"Takes {form.KINDS}\nThe voice and settings are those of the Speak tab."))
        with gr.Column(min_width=300):
            inputs |= form.output_inputs(tts)
            render, _ = start_and_stop(label("Render"), "stop-render")  # table.js listens to Stop
            refusal = panel("refusal")
    gr.HTML(html_template=asset("table.html"), js_on_load=asset("table.js"), apply_default_css=False, elem_id="job")

    def check_upload(file: str | None) -> str:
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

    inputs["file"].upload(check_upload, inputs["file"], refusal, show_progress="hidden", queue=False)
    started = render.click(start, set(inputs.values()), refusal, show_progress="hidden", queue=False)
    started.then(None, js="() => { document.dispatchEvent(new Event('batch-started')); }")
