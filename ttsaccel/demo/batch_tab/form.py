"""The Batch tab's inputs, and how their values become a job."""

import json
from pathlib import Path
from typing import Any

import gradio as gr

from ttsaccel import batch
from ttsaccel.audio import writer
from ttsaccel.batch.readers import fields
from ttsaccel.batch.settings import kind_of
from ttsaccel.batch.voices import folded
from ttsaccel.demo import controls
from ttsaccel.demo.batch_tab.request import BatchRequest
from ttsaccel.demo.controls import Inputs, Values
from ttsaccel.demo.language import label, phrase, say
from ttsaccel.errors import InputError
from ttsaccel.options import FLOW_STEPS, KEYWORD_OF
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.tts.voice_cache import BUILT_IN

FORMATS = ("mp3", "wav", "flac", "opus", "m4b")
READ_ALONG = "epub"
JOIN = phrase("Join the rows or chapters into one file")
VOICE_SUFFIXES = (*writer.SUFFIXES, ".voice")
KINDS = " ".join(batch.SUFFIXES)
SETTING_OF = {keyword: name for name, keyword in KEYWORD_OF.items()}
# The controls whose values go to the renderer as they are, by its names for them.
LABELS = {
    "dialogue_voice": phrase("Dialogue voice"),
    "glossary": phrase("Glossary"),
    "title": phrase("Title"),
    "author": phrase("Author"),
    "cover": phrase("Cover"),
    "chapters": phrase("Chapters"),
    "video": phrase("Video"),
    "background": phrase("Background"),
    "use_gaps": phrase("Use gaps"),
    "max_speed": phrase("Fastest speed"),
    "loudness": phrase("Loudness"),
    "peak": phrase("Peak"),
    "sample_rate": phrase("Sample rate"),
    "bitrate": phrase("Bit rate"),
    "edge_silence": phrase("Edge silence"),
}
DECIMALS = ("max_speed", "loudness", "peak", "edge_silence")  # the renderer parses the two rates itself
SHOP_RULES = {
    "format": "mp3",
    "join": False,
    "loudness": "-20",
    "peak": "-3",
    "sample_rate": "44100",
    "bitrate": "192",
    "edge_silence": "1",
}


def source_inputs() -> Inputs:
    """Lay out the uploads. They have no `file_types`, with which Gradio would answer a wrong file in its own words."""
    return {
        "file": gr.File(label=label("Manifest, book or subtitles"), elem_id="file"),
        "named": gr.File(label=label("Clips and texts that it names, if any"), file_count="multiple", elem_id="named"),
    }


def output_inputs(tts: IndexTTS) -> Inputs:
    """Lay out the settings that the Speak tab does not have."""
    inputs: Inputs = {}
    formats: list[str | tuple[str, str]] = [*FORMATS, (label("Read-along EPUB"), READ_ALONG)]
    with gr.Group():
        inputs["format"] = gr.Radio(formats, value=FORMATS[0], label=label("Format"))
        inputs["join"] = gr.Checkbox(label=label(JOIN))
        inputs["captions"] = gr.Checkbox(label=label("Add captions (SRT and WebVTT)"))
    with gr.Accordion(label("Audiobook"), open=False):
        with gr.Row():
            inputs["title"] = line_input("title", label("The EPUB's own"))
            inputs["author"] = line_input("author", label("The EPUB's own"))
        with gr.Row():
            inputs["chapters"] = line_input("chapters", label("All, or such as 3-7,9"))
            inputs["dialogue_voice"] = line_input("dialogue_voice", label("baritone, or a clip's name"))
        inputs["cover"] = gr.File(label=label("Cover: a JPEG or PNG picture"), elem_id="cover")
    with gr.Accordion(label("Level and encoding"), open=False):
        with gr.Row():
            inputs["loudness"] = line_input("loudness", label("LUFS, such as -20"))
            inputs["peak"] = line_input("peak", label("dBFS, such as -3"))
        with gr.Row():
            inputs["sample_rate"] = line_input("sample_rate", label("Hz, such as 44100"))
            inputs["bitrate"] = line_input("bitrate", label("kbit/s, such as 192"))
        inputs["edge_silence"] = line_input("edge_silence", label("Seconds at each end of a file"))
        shop = gr.Button(label("Use an audiobook shop's usual rules"), size="md")
        shop.click(None, None, [inputs[name] for name in SHOP_RULES], js=f"() => {json.dumps([*SHOP_RULES.values()])}")
    with gr.Accordion(label("Dubbing"), open=False):
        inputs["video"] = gr.File(label=label("Video: the film that the subtitles belong to"), elem_id="video")
        if tts.model != "nano":
            info = label("Otherwise, speakers without a clip of their own have the Speak tab's voice.")
            inputs["clone"] = gr.Checkbox(True, label=label("Clone the voices in the video"), info=info)
        inputs["background"] = gr.File(
            label=label("Background: music and effects to replace the film's sound"), elem_id="background"
        )
        info = label("A line runs into the silence after its cue before it is sped up.")
        inputs["use_gaps"] = gr.Checkbox(label=label(LABELS["use_gaps"]), info=info)
        inputs["max_speed"] = line_input("max_speed", label("How far a line may be sped up: 1.5"))
    with gr.Accordion(label("Pronunciation"), open=False):
        inputs["glossary"] = gr.File(label=label("Glossary: terms and their readings"), elem_id="glossary")
    return inputs


def line_input(name: str, placeholder: str) -> gr.Textbox:
    return gr.Textbox(label=label(LABELS[name]), placeholder=placeholder, max_lines=1, min_width=180)


def check_kind(file: str | None) -> Path:
    """Return the path of the file to render. Raises InputError if there is none, or we cannot read its type."""
    if not file:
        raise InputError(say("Upload a manifest, a book or subtitles."))
    path = Path(file)
    if path.suffix.lower() not in batch.SUFFIXES:
        raise InputError(
            say(
                "{name} is not a manifest, a book or subtitles. Upload one of these: {kinds}. "
                "A film goes under Dubbing, and a voice under Clips and texts.",
                name=path.name,
                kinds=KINDS,
            )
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
            settings[name] = fields.parse_number(f"“{say(LABELS[name])}”", value)
        elif value:
            settings[name] = value
    if "dialogue_voice" in settings:
        check_voice_name(settings["dialogue_voice"], named)
    if "video" in settings and values.get("clone"):
        del settings["voice"]

    if values.get("captions"):
        settings |= {"srt": True, "vtt": True}
    if values["format"] == READ_ALONG and kind_of(file) != "book":
        raise InputError(say("A read-along EPUB is made from a book. Choose another format."))

    uploads = [str(path) for path in (file, *named)]
    form = {name: value for name, value in values.items() if name != "text"}
    return BatchRequest(uploads, settings, values["format"], values["join"], form)


def values_for(tts: IndexTTS, request: BatchRequest, model: str) -> Values:
    """Return what to set the controls to, for a job that `model` rendered. Another has other choices and defaults."""
    if model == tts.model:
        return request.form
    return {name: value for name, value in request.form.items() if name not in (*controls.SLIDERS, "quality", "lang")}


def check_names(uploads: list[Path]) -> None:
    """The uploads will lie in one folder."""
    by_name: dict[str, Path] = {}
    for upload in uploads:
        if by_name.setdefault(upload.name.casefold(), upload) != upload:
            raise InputError(say("Two files are named {name}. Keep one.", name=upload.name))


def check_voice_name(name: str, uploads: list[Path]) -> None:
    """The renderer would take any other name for a path on the server."""
    known = [*BUILT_IN, *(upload.stem for upload in uploads if upload.suffix.lower() in VOICE_SUFFIXES)]
    if folded(name) not in map(folded, known):
        message = phrase("There is no voice {name!r}. Upload a clip of that name, or use {known}.")
        raise InputError(say(message, name=name[:200], known=", ".join(known)))


def speech_settings(tts: IndexTTS, values: Values) -> dict[str, Any]:
    """The Speak tab's settings, by the renderer's names. Defaults are left out, lest they clash with a row's own."""
    options = controls.keywords(values)
    if options.pop("use_emo_text", False) and not options["emo_text"]:
        raise InputError(say("For a batch, describe the emotion on the Speak tab, or take it from another source."))
    defaults = tts.defaults | {"flow_steps": FLOW_STEPS[options.get("quality", "exact")]}
    settings = {SETTING_OF[name]: value for name, value in options.items() if value != defaults.get(name)}
    settings["voice"] = controls.voice(values)
    return settings
