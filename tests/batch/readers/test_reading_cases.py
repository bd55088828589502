"""The shared cases of misread text and files, through the readers and IndexTTS 2.5's front end."""

import json
import re

from tests.batch import rows
from tests.models.indextts.folders import whole_kit
from tests.models.indextts.test_text import pieces


def cases_folder():
    return whole_kit().parent / "reading"


def spoken(case):
    if "file" in case:
        texts = [(row.text, row.options.get("lang")) for row in rows(cases_folder() / case["file"])]
    else:
        texts = [(case["text"], case.get("lang"))]
    return " ".join(segment.text for text, lang in texts for segment in pieces(case["model"], text, lang))


def is_right(case, words):
    says_all = all(re.search(pattern, words, re.IGNORECASE) for pattern in case["say"])
    return says_all and not any(re.search(pattern, words, re.IGNORECASE) for pattern in case["not"])


def test_every_shared_case_is_read_rightly():
    cases = [json.loads(line) for line in (cases_folder() / "cases.jsonl").read_text("utf-8").splitlines()]
    readings = [(case, spoken(case)) for case in cases]
    assert readings
    assert {case["kind"]: words for case, words in readings if not is_right(case, words)} == {}
