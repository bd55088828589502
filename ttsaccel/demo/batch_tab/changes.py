"""Checks a change to a job: an upload, or edits and retakes from its table."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ttsaccel.batch.job import Job
from ttsaccel.batch.output.writer import disk_errors_named
from ttsaccel.batch.plan import Plan
from ttsaccel.batch.rows import Row
from ttsaccel.batch.settings import kind_of
from ttsaccel.demo import language
from ttsaccel.demo.batch_tab import wording
from ttsaccel.demo.batch_tab.folder import JobFolder
from ttsaccel.demo.batch_tab.request import BatchRequest
from ttsaccel.demo.batch_tab.saved import SavedJob
from ttsaccel.demo.batch_tab.table import Table
from ttsaccel.demo.batch_tab.wording import Note
from ttsaccel.text.glossary import read_glossary
from ttsaccel.tts.indextts import IndexTTS

MOST_TERMS = 50  # that a note lists


@dataclass
class Change:
    """What the next run of a job is to do. With nothing but a name, it resumes.

    Attributes:
        name: The name of the job's file.
        upload: New files and settings, if the form gave any.
        edits: New texts, by each row's identity.
        retakes: The take to switch to, by each row's identity. One past its last is a new take.
        interrupts: Whether a run was halted for it, which must go on if it is refused.
        language: The language to refuse it in.
    """

    name: str
    upload: BatchRequest | None = None
    edits: dict[str, str] = field(default_factory=dict)
    retakes: dict[str, int] = field(default_factory=dict)
    interrupts: bool = False
    language: str = field(default_factory=language.current.get)


@dataclass
class CheckedChange:
    """A change that can be rendered.

    Attributes:
        job: The renderer's job.
        saved: What is to be stored.
        own_notes: The page's notes, which the renderer's follow.
    """

    job: Job
    saved: SavedJob
    own_notes: list[Note]

    def update_notes(self) -> None:
        self.saved.notes = [*self.own_notes, *wording.notes_of(self.job.plan.diagnostics)]


def check(tts: IndexTTS, folder: JobFolder, change: Change, jobs: dict[str, SavedJob]) -> CheckedChange:
    """Read and check a job as a change would leave it.

    Args:
        tts: The loaded model.
        folder: The job's.
        change: What to do.
        jobs: The browser's jobs by name, which are not changed.

    Raises:
        InputError: The file or the settings have faults.
    """
    before = jobs.get(change.name)
    with disk_errors_named():
        request = folder.keep(change.upload) if change.upload else jobs[change.name].request
        settings = folder.prepare(request)
    notes = []
    if kind_of(folder.file) == "subtitles" and settings.pop("speed", None):
        notes.append(Note("", wording.UNUSED_SPEED))
    if before:
        settings["retake"] = retake_labels(change, before.table)
    edits = before.edits | change.edits if before else {}
    originals: dict[Row, str] = {}

    def apply_edits(plan: Plan) -> None:
        if before is None:
            edits.update(inherited_edits(plan, jobs.values()))
        for _, row in plan.rows():
            originals[row] = row.text
            if edits.get(row.identity) == row.text:
                del edits[row.identity]
            row.text = edits.get(row.identity, row.text)

    glossary = settings.pop("glossary", None)  # the renderer takes one only when it loads a model
    if glossary:
        tts = tts.with_glossary(glossary)
    job = Job(folder.file, settings, tts, folder.root, edit=apply_edits)
    if glossary:
        notes += unused_terms(tts, glossary, [row.text for row in originals])

    table = Table.of(job.plan, originals, folder.path)
    if before and not change.upload:
        table.keep_unchanged(before.table)
    checked = CheckedChange(job, SavedJob(request, tts.model, tts.fingerprint, edits, table), notes)
    checked.update_notes()
    return checked


def retake_labels(change: Change, table: Table) -> list[str]:
    labels = []
    for identity, take in change.retakes.items():
        row = table.rows[identity]
        labels.append(row.label if take > row.takes else f"{row.label}={take}")
    return labels


def inherited_edits(plan: Plan, jobs: Iterable[SavedJob]) -> dict[str, str]:
    """A file under a new name starts with the edits of the job that it is a version of, as it does with its takes."""
    for saved in sorted(jobs, key=lambda saved: saved.opened, reverse=True):
        is_same_type = saved.request.name.lower().endswith(plan.file.suffix.lower())  # an export holds its edits
        if is_same_type and saved.table.edits_suit(plan):
            return saved.edits
    return {}


def unused_terms(tts: IndexTTS, glossary: str, texts: list[str]) -> list[Note]:
    """A term that matches nothing is often misspelt. The demo's own glossary is for every job, and gets no note."""
    unused = set(tts.unused_glossary_terms(texts))
    terms = [repr(term) for term in read_glossary(glossary) if term.lower() in unused]
    if len(terms) > MOST_TERMS:
        terms = [*terms[:MOST_TERMS], "…"]
    return [Note(", ".join(terms), wording.UNUSED_TERMS)] if terms else []
