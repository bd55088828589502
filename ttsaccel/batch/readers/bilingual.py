"""Picks one language's lines from subtitles that show two."""

from typing import NamedTuple

from ttsaccel.batch.readers.cues import Cue
from ttsaccel.batch.readers.languages import has_latin, has_other_script, shown_language
from ttsaccel.batch.rows import Diagnostics, Place
from ttsaccel.text import language
from ttsaccel.util.advice import Advice, Advised

SAME_TIME = 0.3  # seconds between the starts of a cue and its translation
SAMPLE = 300  # cues that decide the file's languages
LATIN_SCRIPT = ("en", "es")


class LanguagePair(NamedTuple):
    upper: str
    lower: str


def pick_language(cues: list[Cue], lang: str | None, diagnostics: Diagnostics) -> list[Cue]:
    """Keep the lines in `lang`, if the file is bilingual.

    Args:
        cues: A file's cues in order of time, without their markup.
        lang: The job's language, if it has one.
        diagnostics: Gets a note that says which lines are spoken.

    Returns:
        The cues to speak. They are unchanged unless the file is in `lang` and one other language.
    """
    groups = shown_together(cues)
    pair = languages_of([lines_of(group) for group in groups[:SAMPLE]])
    if pair is None:
        return cues
    if lang not in pair:
        fact = f"The cues have lines in {pair.upper} and in {pair.lower}. All are spoken."
        diagnostics.note(Place(), Advised(fact, Advice.PICK_LANGUAGE))
        return cues
    other = pair.lower if lang == pair.upper else pair.upper
    kept = []
    for group in groups:
        line_languages = iter(languages_by_line(lines_of(group), pair))
        for cue in group:
            lines = cue.text.splitlines()
            wanted = [line for line in lines if next(line_languages) != other]
            if len(wanted) < len(lines):
                diagnostics.note(cue.place, f"The lines in {other} are not spoken, as the language is {lang}.")
            if wanted:
                kept.append(cue._replace(text="\n".join(wanted)))
    return kept


def shown_together(cues: list[Cue]) -> list[list[Cue]]:
    """A translation is often a cue of its own, with the same times."""
    groups: list[list[Cue]] = []
    for cue in cues:
        first = groups[-1][0] if groups else None
        if first and cue.start - first.start <= SAME_TIME and abs(cue.end - first.end) < cue.end - cue.start:
            groups[-1].append(cue)
        else:
            groups.append([cue])
    return groups


def lines_of(group: list[Cue]) -> list[str]:
    return [line for cue in group for line in cue.text.splitlines()]


def languages_of(groups: list[list[str]]) -> LanguagePair | None:
    """The languages of the first and last lines, if most cues have several lines and the languages differ."""
    stacked = [lines for lines in groups if len(lines) > 1]
    if not stacked or 2 * len(stacked) < len(groups):
        return None
    ends = same_way_up([(lines[0], lines[-1]) for lines in stacked if not is_untranslated(lines)])
    upper_text = " ".join(first for first, _ in ends)
    lower_text = " ".join(last for _, last in ends)
    pair = LanguagePair(language.detect(upper_text), language.detect(lower_text))
    if pair.upper == pair.lower:
        return None
    if set(pair) == set(LATIN_SCRIPT) and not (shown_language(upper_text) and shown_language(lower_text)):
        return None
    shown = [(language_of(first, pair), language_of(last, pair)) for first, last in ends]
    alike = sum(upper is not None and upper == lower for upper, lower in shown)
    return pair if 5 * alike <= len(stacked) else None


def same_way_up(ends: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Cues of their own may come in either order. Where the scripts differ, each pair is put as most are."""
    scripts = [(has_other_script(first), has_other_script(last)) for first, last in ends]
    rarer = min((False, True), (True, False), key=scripts.count)
    return [pair[::-1] if script == rarer else pair for pair, script in zip(ends, scripts, strict=True)]


def is_untranslated(lines: list[str]) -> bool:
    """Whether the same line stands twice, as "OK" may."""
    return len(lines) == 2 and lines[0].strip(".!?。！？") == lines[1].strip(".!?。！？")


def language_of(line: str, pair: LanguagePair) -> str | None:
    """Which of the two languages a line is in, or None if it could be either."""
    latin = [lang for lang in pair if lang in LATIN_SCRIPT]
    if len(latin) == 1:
        if has_other_script(line):
            return pair.lower if latin[0] == pair.upper else pair.upper
        return latin[0] if has_latin(line) else None
    shown = shown_language(line)
    return shown if shown in pair else None


def languages_by_line(lines: list[str], pair: LanguagePair) -> list[str | None]:
    """A line that does not show its language goes by its place in the cue."""
    if len(lines) == 1:
        return [language_of(lines[0], pair)]
    found: list[str | None] = []
    for index, line in enumerate(lines):
        by_place = pair.upper if 2 * index < len(lines) else pair.lower
        shown = None if is_untranslated(lines) else language_of(line, pair)
        found.append(shown or by_place)
    return found
