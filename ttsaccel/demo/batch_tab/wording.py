"""Gives the renderer's messages the page's advice and the names of its controls, in place of the command line's."""

from dataclasses import dataclass

from ttsaccel.batch.rows import Diagnostics, Problems, listed
from ttsaccel.demo.batch_tab.form import JOIN, LABELS
from ttsaccel.demo.language import phrase, say
from ttsaccel.errors import InputError
from ttsaccel.util.advice import Advice, Advised

UPLOAD_CLIP = phrase("{text} Upload a clip of that name under “Clips and texts”.")
UNUSED_TERMS = "UNUSED_TERMS"
UNUSED_SPEED = "UNUSED_SPEED"
# The page's wording for each kind of note. Other advice is of no use here, and is left out.
TEMPLATES = {
    Advice.ADD_VOICE.name: UPLOAD_CLIP,
    Advice.CHECK_VOICE_PATH.name: UPLOAD_CLIP,
    Advice.SEE_SPEAKERS.name: UPLOAD_CLIP,
    Advice.SAVE_AS_UTF_8.name: phrase("{text} Save it as UTF-8."),
    Advice.NAME_ENCODING.name: phrase("{text} If that is wrong, save it as UTF-8."),
    Advice.PICK_LANGUAGE.name: phrase("{text} To pick one language, set Language on the Speak tab."),
    Advice.GIVE_OUTPUT.name: phrase("{text} Give every row one, or remove the column."),
    Advice.MOVE_OR_FORCE.name: phrase("{text} Give the output another name."),
    Advice.RAISE_SAMPLE_RATE.name: phrase("{text} A “Sample rate” of 44100 allows more."),
    Advice.MAKE_ROOM.name: phrase("{text} Make room, and Resume goes on from here."),
    UNUSED_TERMS: phrase("These terms of the glossary match nothing in the text: {text}"),
    UNUSED_SPEED: phrase("Speed does not apply to subtitles, as each line is fitted to its cue."),
}
CONTROLS = LABELS | {
    "output": JOIN,
    "concat": JOIN,
    "lang": phrase("Language"),
    "voice": phrase("Voice"),
    "emotion_weight": phrase("Strength"),
}


@dataclass(frozen=True)
class Note:
    """A message that is stored with its job, and worded in each reader's language. The fields are JSON keys."""

    text: str
    kind: str = ""  # a key of TEMPLATES
    details: str = ""

    @classmethod
    def of(cls, message: str) -> "Note":
        if isinstance(message, Advised):
            return cls(message.fact, message.advice.name, message.details)
        return cls(message)

    def worded(self) -> str:
        """Return it with the page's advice."""
        text = self.text
        if self.kind in TEMPLATES:
            text = say(TEMPLATES[self.kind], text=text)
        return f"{text} {self.details}".strip()


def notes_of(diagnostics: Diagnostics) -> list[Note]:
    """Return the renderer's notes, each with its places."""
    notes = []
    for message, places in diagnostics.notes.items():
        note = Note.of(message)
        [text] = listed({note.text: places})
        notes.append(Note(text, note.kind, note.details))
    return notes


def for_page(problem: str | Exception) -> str:
    """Word one of the renderer's messages or errors."""
    if isinstance(problem, Problems):
        return problem.worded(for_page)
    text = Note.of(str(problem)).worded()
    if isinstance(problem, InputError) and problem.param in LABELS:
        return f"{control_for(problem.param)}: {text}"
    return text


def control_for(setting: str) -> str:
    """Return what the page calls one of the renderer's settings."""
    if setting in CONTROLS:
        return f"“{say(CONTROLS[setting])}”"
    return say("The Speak tab's {setting}", setting=setting.replace("_", " "))
