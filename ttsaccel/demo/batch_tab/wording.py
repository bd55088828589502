"""Rewords the renderer's messages, which advise on command-line flags, for someone who has only the page."""

import re

from ttsaccel.batch.readers.fields import SETTINGS
from ttsaccel.demo.batch_tab.form import LABELS

JOIN = "“Join the rows or chapters into one file”"
UPLOAD_CLIP = "Upload a clip of that name under “Clips and texts”."
# Advice that the page would give in another way. Each pattern is a whole phrase of one message.
PHRASES = {
    r"Add it with --voices or --speaker\.|See --voices and --speaker\.": UPLOAD_CLIP,
    r"(?m)(There is no voice file .*['\"]\.)$": rf"\1 {UPLOAD_CLIP}",
    r", or name its encoding, as in --encoding \w+": "",
    r"give --encoding": "save it as UTF-8",
    r"Give --lang to pick one language": "To pick one, set Language on the Speak tab",
    r"Give it one, or use --output-dir or --output": "Give every row one, or remove the column",
    r"Move it, or replace it with --force": "Give the output another name",
    r" --dry-run lists them\.": "",
    r"--retake (\S+):": r"Line \1 cannot be retaken:",
    r"the same command goes": "Resume goes",
    r"at max_speed=([\d.]*\d)": r"at a “Fastest speed” of \1",
    r"max_speed needs duration": "“Fastest speed” is for subtitles, and for rows that have a duration",
    r"--sample-rate 44100": "A “Sample rate” of 44100",
}
# A setting's range is checked under its keyword.
PHRASES |= {rf"(?m)(^|: ){name} must be": rf"\1“{label}” must be" for name, label in LABELS.items()}
CONTROLS = {"--" + name.replace("_", "-"): f"“{label}”" for name, label in LABELS.items()} | {
    "--output": JOIN,
    "--concat": JOIN,
    "--format": "“Format”",
    "--lang": "“Language”",
    "--voice": "“Voice”",
    "--emotion-weight": "“Strength”",
}
# Users' words are quoted in messages, and must stay as they are.
QUOTED_OR_FLAG = re.compile(r"""(?<!\w)'[^'\n]*'|"[^"\n]*"|(?<![\w-])--[a-z][a-z-]*""")


def for_page(message: str) -> str:
    """Return the message with the page's controls in place of flags."""
    for pattern, replacement in PHRASES.items():
        message = re.sub(pattern, replacement, message)
    return QUOTED_OR_FLAG.sub(lambda match: control_for(match[0]), message)


def control_for(word: str) -> str:
    if word in CONTROLS:
        return CONTROLS[word]
    name = word.removeprefix("--").replace("-", "_")
    return f"The Speak tab's {name.replace('_', ' ')}" if name in SETTINGS else word
