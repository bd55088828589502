"""Components that both tabs use."""

from typing import Any

import gradio as gr

from ttsaccel.demo.language import label

# For every event that calls Python. Gradio's queue would hold a connection open, and lose the request's language.
DIRECT: dict[str, Any] = {"queue": False, "show_progress": "hidden", "api_visibility": "private"}


def start_and_stop(text: str, stop_id: str, start_id: str | None = None) -> tuple[gr.Button, gr.Button]:
    """Lay out a tab's main button, which waits for any upload under way, and its Stop."""
    with gr.Row():
        start = gr.Button(
            text, variant="primary", scale=3, min_width=120, elem_id=start_id, elem_classes="needs-uploads"
        )
        stop = gr.Button(label("Stop"), min_width=80, elem_id=stop_id, elem_classes="stops-work")
    return start, stop


def panel(name: str, value: str = "") -> gr.HTML:
    """Lay out a place for HTML. The elements of `value` that have `data-say` are translated."""
    translate = "ttsaccel.translate(element);"
    return gr.HTML(value, js_on_load=translate, apply_default_css=False, elem_id=name, elem_classes="readout")
