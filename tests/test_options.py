"""Each speech option is declared once, and every surface follows the declaration."""

import json
import pickle
import subprocess
import sys

import pytest
import typer

from ttsaccel import cli
from ttsaccel.batch.readers import fields
from ttsaccel.cli.speech_flags import keywords_of
from ttsaccel.errors import InputError, MissingError, NothingToSpeakError
from ttsaccel.options import KEYWORD_OF, SPECS, Options, resolve


def resolved(**keywords):
    return resolve(keywords, Options(), "2.5", ())


@pytest.mark.parametrize("command", ["say", "batch"])
def test_every_option_is_a_flag(command):
    parameters = typer.main.get_command(cli.app).commands[command].params
    flags = {parameter.name: parameter for parameter in parameters}
    assert KEYWORD_OF.keys() <= flags.keys()
    assert flags["max_speed"].help.endswith("From 1 to 4. [default: 1.5]")


def test_flags_become_keywords():
    flags = {"emotion_vector": "1.2,0,0,0,0,0,0,0", "emotion_weight": 0.5, "do_sample": False, "speed": None}
    assert keywords_of(flags) == {"emo_vector": [1.2, 0, 0, 0, 0, 0, 0, 0], "emo_alpha": 0.5, "do_sample": False}


def test_a_manifest_gives_the_values_that_stored_takes_were_keyed_by():
    record = {"speed": 1, "top_k": "30.0", "interval_silence": 200, "lang": "EN", "do_sample": "no", "quality": "Exact"}
    keywords = fields.options(fields.typed(record), {})
    expected = '{"do_sample": false, "interval_silence": 200.0, "lang": "en", "speed": 1.0, "top_k": 30}'
    assert json.dumps(keywords, sort_keys=True) == expected


def test_a_manifest_and_infer_agree_on_the_range_of_an_emotion_weight():
    strong = [1.2, 0, 0, 0, 0, 0, 0, 0]
    keywords = fields.options(fields.typed({"emotion_vector": strong}), {})
    assert resolved(**keywords).emo_vector == strong
    with pytest.raises(InputError, match=r"emotion_vector's happy must be a number from 0 to 1\.2"):
        fields.typed({"emotion_vector": [1.3, 0, 0, 0, 0, 0, 0, 0]})


@pytest.mark.parametrize("keyword", [keyword for keyword, spec in SPECS.items() if spec.low is not None])
def test_an_error_names_the_option_that_is_out_of_range(keyword):
    with pytest.raises(InputError, match=f"{keyword} must be") as refusal:
        resolved(**{keyword: SPECS[keyword].high + 1})
    assert refusal.value.param == keyword


@pytest.mark.parametrize("error", [InputError("Bad.", param="speed"), MissingError("Gone."), NothingToSpeakError()])
def test_errors_cross_between_processes_whole(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), copy.param) == (type(error), str(error), error.param)


def test_the_flags_are_built_without_torch():
    program = "import sys, ttsaccel.cli; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
