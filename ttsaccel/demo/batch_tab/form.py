"""The Batch tab's inputs, and how their values become a job."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gradio as gr

from ttsaccel import batch
from ttsaccel.audio import writer
from ttsaccel.batch.readers import fields
from ttsaccel.batch.settings import kind_of
from ttsaccel.batch.voices import folded
from ttsaccel.demo import controls
from ttsaccel.demo.controls import Inputs, Values
from ttsaccel.errors import InputError
from ttsaccel.options import FLOW_STEPS, KEYWORD_OF
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.tts.voice_cache import BUILT_IN

FORMATS = ("mp3", "wav", "flac", "opus", "m4b")
VOICE_SUFFIXES = (*writer.SUFFIXES, ".voice")
KINDS = " ".join(batch.SUFFIXES)
SETTING_OF = {keyword: name for name, keyword in KEYWORD_OF.items()}
# The controls whose values go to the renderer as they are, by its names for them.
LABELS = {
    "dialogue_voice": "Dialogue voice",
    "glossary": "Glossary",
    "title": "Title",
    "author": "Author",
    "cover": "Cover",
    "chapters": "Chapters",
    "video": "Video",
    "background": "Background",
    "use_gaps": "Use gaps",
    "max_speed": "Fastest speed",
    "loudness": "Loudness",
    "peak": "Peak",
    "sample_rate": "Sample rate",
    "bitrate": "Bit rate",
    "edge_silence": "Edge silence",
}
DECIMALS = ("max_speed", "loudness", "peak", "edge_silence")  # the renderer parses the two rates itself
SHOP_RULES = {
    "format": "mp3",
    "join": False,
    "loudness": "-18",
    "peak": "-3",
    "sample_rate": "44100",
    "bitrate": "192",
    "edge_silence": "1",
}

# A row's text in the uploaded file, and how many rows before it have the same. It outlasts changes to other lines.
OriginalText = tuple[str, int]


@dataclass(frozen=True)
class BatchRequest:
    """All that decides one run of a job.

    Attributes:
        uploads: The manifest, book or subtitles, and then the files that it names.
        settings: Keywords of `batch.render`, but for the outputs.
        format: The outputs' extension, without its dot.
        join: Whether to make one file.
        notes: Remarks on settings that do not apply.
        edits: The texts that were changed in the table.
        retakes: The take to switch to, or None for a new one, by each row's label.
    """

    uploads: tuple[Path, ...]
    settings: dict[str, Any]
    format: str
    join: bool
    notes: tuple[str, ...] = ()
    edits: dict[OriginalText, str] = field(default_factory=dict)
    retakes: dict[str, int | None] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The name of the file to render."""
        return self.uploads[0].name


def source_inputs() -> Inputs:
    """Lay out the uploads. They have no `file_types`, with which Gradio would answer a wrong file in its own words."""
    return {
        "file": gr.File(label="Manifest, book or subtitles", elem_id="file"),
        "named": gr.File(label="Clips and texts that it names, if any", file_count="multiple", elem_id="named"),
    }


def output_inputs(tts: IndexTTS) -> Inputs:
    """Lay out the settings that the Speak tab does not have."""
    inputs: Inputs = {}
    with gr.Group():
        inputs["format"] = gr.Radio(FORMATS, value=FORMATS[0], label="Format")
        inputs["join"] = gr.Checkbox(label="Join the rows or chapters into one file")
    with gr.Accordion("Audiobook", open=False):
        with gr.Row():
            inputs["title"] = line_input("title", "The EPUB's own")
            inputs["author"] = line_input("author", "The EPUB's own")
        with gr.Row():
            inputs["chapters"] = line_input("chapters", "All, or such as 3-7,9")
            inputs["dialogue_voice"] = line_input("dialogue_voice", "baritone, or an uploaded clip's name")
        inputs["cover"] = gr.File(label=f"{LABELS['cover']}: a JPEG or PNG picture", elem_id="cover")
    with gr.Accordion("Level and encoding", open=False):
        with gr.Row():
            inputs["loudness"] = line_input("loudness", "LUFS, such as -18")
            inputs["peak"] = line_input("peak", "dBFS, such as -3")
        with gr.Row():
            inputs["sample_rate"] = line_input("sample_rate", "Hz, such as 44100")
            inputs["bitrate"] = line_input("bitrate", "kbit/s, such as 192")
        inputs["edge_silence"] = line_input("edge_silence", "Seconds at each end of a file")
        shop = gr.Button("Use an audiobook shop's usual rules", size="md")
        shop.click(None, None, [inputs[name] for name in SHOP_RULES], js=f"() => {json.dumps([*SHOP_RULES.values()])}")
    with gr.Accordion("Dubbing", open=False):
        inputs["video"] = gr.File(label=f"{LABELS['video']}: the film that the subtitles belong to", elem_id="video")
        if tts.model != "nano":
            info = "Otherwise, speakers without a clip of their own have the Speak tab's voice."
            inputs["clone"] = gr.Checkbox(True, label="Clone the voices in the video", info=info)
        inputs["background"] = gr.File(
            label=f"{LABELS['background']}: music and effects to replace the film's sound", elem_id="background"
        )
        info = "A line runs into the silence after its cue before it is sped up."
        inputs["use_gaps"] = gr.Checkbox(label=LABELS["use_gaps"], info=info)
        inputs["max_speed"] = line_input("max_speed", "How far a line may be sped up: 1.5")
    with gr.Accordion("Pronunciation", open=False):
        inputs["glossary"] = gr.File(label=f"{LABELS['glossary']}: terms and their readings", elem_id="glossary")
    return inputs


def line_input(name: str, placeholder: str) -> gr.Textbox:
    return gr.Textbox(label=LABELS[name], placeholder=placeholder, max_lines=1, min_width=180)


def check_kind(file: str | None) -> Path:
    """Return the path of the file to render. Raises InputError if there is none, or we cannot read its type."""
    if not file:
        raise InputError("Upload a manifest, a book or subtitles.")
    path = Path(file)
    if path.suffix.lower() not in batch.SUFFIXES:
        raise InputError(
            f"{path.name} is not a manifest, a book or subtitles. Upload one of these: {KINDS}. "
            "A film goes under Dubbing, and a voice under Clips and texts."
        )
    return path


def read(tts: IndexTTS, values: Values) -> BatchRequest:
    """Turn the values of both tabs into a request.

    Args:
        tts: The loaded model.
        values: What the controls hold, by name.

    Returns:
        The request. The renderer checks it further.

    Raises:
        InputError: There is no file, it is of another type, or a setting is incomplete.
    """
    file = check_kind(values["file"])
    named = sorted(Path(path) for path in values["named"] or ())
    check_names([file, *named])

    settings = speech_settings(tts, values)
    for name in LABELS:
        value = values.get(name)
        if isinstance(value, str):
            value = value.strip()
        if value and name in DECIMALS:
            settings[name] = fields.parse_number(LABELS[name], value)
        elif value:
            settings[name] = value
    if "dialogue_voice" in settings:
        check_voice_name(settings["dialogue_voice"], named)
    if "video" in settings and values.get("clone"):
        del settings["voice"]

    notes = []
    if kind_of(file) == "subtitles" and "speed" in settings:
        del settings["speed"]
        notes.append("Speed does not apply to subtitles, as each line is fitted to its cue.")
    return BatchRequest((file, *named), settings, values["format"], values["join"], tuple(notes))


def check_names(uploads: list[Path]) -> None:
    """The uploads will lie in one folder."""
    by_name: dict[str, Path] = {}
    for upload in uploads:
        if by_name.setdefault(upload.name.casefold(), upload) != upload:
            raise InputError(f"Two files are named {upload.name}. Keep one.")


def check_voice_name(name: str, uploads: list[Path]) -> None:
    """The renderer would take any other name for a path on the server."""
    known = [*BUILT_IN, *(upload.stem for upload in uploads if upload.suffix.lower() in VOICE_SUFFIXES)]
    if folded(name) not in map(folded, known):
        raise InputError(f"There is no voice {name[:200]!r}. Upload a clip of that name, or use {', '.join(known)}.")


def speech_settings(tts: IndexTTS, values: Values) -> dict[str, Any]:
    """The Speak tab's settings, by the renderer's names. Defaults are left out, lest they clash with a row's own."""
    options = controls.keywords(values)
    if options.pop("use_emo_text", False) and not options["emo_text"]:
        raise InputError("For a batch, describe the emotion on the Speak tab, or take it from another source.")
    defaults = tts.defaults | {"flow_steps": FLOW_STEPS[options.get("quality", "exact")]}
    settings = {SETTING_OF[name]: value for name, value in options.items() if value != defaults.get(name)}
    settings["voice"] = controls.voice(values)
    return settings
