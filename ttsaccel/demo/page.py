"""The page's heading and tabs."""

from collections.abc import Callable
from pathlib import Path

import gradio as gr

from ttsaccel.demo import gen_single, speak_tab
from ttsaccel.demo.batch_tab.jobs import BrowserJobs
from ttsaccel.demo.batch_tab.layout import batch_tab
from ttsaccel.demo.language import label
from ttsaccel.demo.parts import panel
from ttsaccel.demo.tasks import PageTasks
from ttsaccel.tts.indextts import IndexTTS

HOUR = 3600
DAY = 24 * HOUR
NANO = """<p class="note banner">
<span data-say>This is nano, the small built-in model. It speaks English only, sounds buzzy, and clones no voice.</span>
<span data-say>For IndexTTS, run</span> <code>ttsaccel download 2.5</code> <span data-say>and then</span>
<code>ttsaccel demo --model 2.5</code> <span data-say>(without a GPU, choose 1.5).</span></p>"""
SWITCH = '<button id="language-switch" data-say>中文</button>'  # its translation names the other language


def theme() -> gr.themes.Base:
    """With the system's fonts, so that none is fetched."""
    sans = [gr.themes.Font(name) for name in ("system-ui", "sans-serif")]
    mono = [gr.themes.Font(name) for name in ("ui-monospace", "Consolas", "monospace")]
    plain = gr.themes.Default(primary_hue="indigo", neutral_hue="slate", radius_size="lg", font=sans, font_mono=mono)
    return plain.set(block_info_text_color="*neutral_500")  # Gradio's grey for hints is too faint to read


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
    with gr.Blocks(title="ttsaccel", analytics_enabled=False, delete_cache=(HOUR, DAY)) as blocks:
        name = "nano" if tts.model == "nano" else f"IndexTTS {tts.model}"
        model = f"{name} · {tts.device} · {tts.precision}"
        heading = f'<header class="top"><h1>ttsaccel</h1><p>{model}</p>{SWITCH}</header>'
        panel("heading", heading + (NANO if tts.model == "nano" else ""))
        with gr.Tab(label("Speak")):
            inputs = speak_tab.build(blocks, tts, baseline, tasks, folder, quality)
        with gr.Tab(label("Batch")):
            batch_tab(blocks, tts, inputs, jobs)
        gen_single.add(tts, tasks, folder)
    return blocks
