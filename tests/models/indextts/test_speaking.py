"""Emotion, speed, silence and saved voices on the official families."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from tests.models.indextts import folders
from tests.support import error, intercept
from ttsaccel import IndexTTS, InputError
from ttsaccel.accel import Result
from ttsaccel.models.indextts import emotion_text
from ttsaccel.models.indextts.v1 import SILENCE, shorten_silence
from ttsaccel.tts.decoding import sampling_of

VOICE, EXCITED = (folders.TRIMMED / "clips" / name for name in ("english_22k.wav", "excited_24k.wav"))
QUICK = {"seed": 0, "max_mel_tokens": 5, "flow_steps": 2}
HAPPY = [0.6, 0, 0, 0, 0, 0, 0.1, 0]
pytestmark = pytest.mark.filterwarnings("ignore:.*was cut off")


def extras(name):
    return json.loads((folders.whole_kit() / "recordings" / "extras.json").read_text("utf-8"))[name]


@pytest.mark.parametrize("version", folders.VERSIONS)
@pytest.mark.slow
def test_a_seed_repeats_in_a_batch_and_from_a_saved_voice(small, tmp_path, version):
    tts = IndexTTS(small(version), device="cpu")
    options = QUICK | ({"flow_steps": None} if version == "1.5" else {})
    alone = tts.infer("Hello.", VOICE, **options)
    saved = tts.voice(VOICE).save(tmp_path / "me.voice")
    tts._voices._cache.clear()
    tts.family.encode_voice = None  # a saved voice needs no encoding
    assert np.array_equal(tts.infer_batch(["Something else.", "Hello."], saved, **options)[1].audio, alone.audio)
    assert not np.array_equal(tts.infer("Hello.", saved, **options | {"seed": 1}).audio, alone.audio)


@pytest.mark.filterwarnings("ignore:The emotion weights")
@pytest.mark.parametrize(("alpha", "warned"), [(1, True), (0.5, False)])
def test_a_strong_emotion_is_spoken_with_a_warning(load, alpha, warned):
    speech = load("2.5").infer("Hello.", VOICE, emo_vector=[1.2, 0, 0, 0, 0, 0, 0, 0], emo_alpha=alpha, **QUICK)
    assert any("add up to 1.2" in message for message in speech.warnings) == warned


@pytest.mark.parametrize("version", ["2", "2.5"])
def test_duration_factor_and_flow_steps(load, version):
    usual, slow, rough = (
        load(version).infer("Hello.", VOICE, **QUICK | extra)
        for extra in ({}, {"duration_factor": 1.5}, {"flow_steps": 1})
    )
    features = 5 if version == "2" else 10
    assert [len(s.audio) // 256 for s in (usual, slow)] == [int(features * 1.72), int(features * 1.72 * 1.5)]
    assert usual.segments[0].codes == slow.segments[0].codes
    assert error(rough.audio, usual.audio) > 1e-3


def test_each_emotion_mode_gives_its_own_conditioning(load, monkeypatch):
    tts = load("2.5")
    seen = []
    asked = []
    condition = tts.family.condition
    monkeypatch.setattr(tts.family, "condition", lambda *args: seen.append(condition(*args)) or seen[-1])
    monkeypatch.setattr(tts.family.emotion, "reader", lambda text: asked.append(text) or HAPPY)
    random = {"emo_vector": HAPPY, "use_random": True}
    modes = [{}, {"emo_audio_prompt": EXCITED}, {"emo_vector": np.array(HAPPY)}, random, random | {"seed": 1}]
    for options in [*modes, {"emo_text": "Joy!"}, {"use_emo_text": True}, random]:
        tts.infer("Hello.", VOICE, **QUICK | options)
    assert len({tuple(vectors[0].tolist()) for vectors in seen[:5]}) == 5
    assert torch.equal(seen[5], seen[2]) and torch.equal(seen[6], seen[2]) and torch.equal(seen[7], seen[3])
    tts.infer("<think>I am furious.</think>Welcome.", VOICE, use_emo_text=True, **QUICK)
    assert asked == ["Joy!", "Hello.", "Welcome."]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"emo_vector": [1, 0]}, "8 numbers"),
        ({"emo_vector": [0, -1, 0, 0, 0, 0, 0, 0]}, "angry"),
        ({"emo_vector": HAPPY, "emo_audio_prompt": EXCITED}, "one source"),
        ({"emo_alpha": 0.5}, "emo_alpha needs"),
        ({"use_random": True}, "use_random needs"),
        ({"emo_text": "sad", "use_emo_text": False}, "use_emo_text=False"),
        ({"emo_audio_prompt": "absent.wav"}, "absent.wav"),
        ({"duration_factor": 0}, "duration_factor"),
        ({"typical_mass": 0.5}, "typical_mass needs typical_sampling"),
        ({"typical_sampling": True, "typical_mass": 0}, "typical_mass must be"),
        ({"typical_sampling": "yes"}, "typical_sampling must be"),
        ({"lang": "fr"}, "lang must be one of"),
    ],
)
def test_bad_options_are_named(load, options, cause):
    with pytest.raises(InputError, match=cause):
        load("2.5").infer("Hello.", VOICE, **options)


def test_1_5_refuses_what_it_cannot_do(load):
    with pytest.raises(InputError, match=r"1\.5 cannot honour emo_text"):
        load("1.5").infer("Hello.", VOICE, emo_text="sad")


def test_qwen_replies_are_read_as_upstream_reads_them():
    for case in extras("qwen_replies"):
        assert emotion_text.parse_reply(case["reply"], case["text"]) == case["result"]


@pytest.mark.slow
def test_qwen_loads_on_first_use_and_matches_the_recording(load, monkeypatch):
    tts = load("2.5", whole=True)
    reader = tts.family.emotion.reader
    hidden = load_file(folders.WHOLE / "recordings" / "qwen-small.safetensors")
    assert reader.model is None
    monkeypatch.setattr(emotion_text, "REPLY_TOKENS", 4)
    assert tts.infer("Hello.", VOICE, emo_text="I am so glad!", **QUICK).duration > 0
    for index, case in enumerate(extras("qwen_model")):
        assert reader.prompt(case["text"]) == case["prompt_ids"]
        assert reader.reply(case["prompt_ids"], 12) == case["greedy_ids"]
        ours = reader.model.model(torch.tensor([case["prompt_ids"]], device=tts.device))[0]
        assert error(ours, hidden[f"{index}.hidden"]) < 5e-5


def test_silence_is_shortened_as_upstream_does():
    for case in extras("shrink_silence"):
        assert shorten_silence([code for code in case["codes"] if code != 8193]) == case["result"]


def test_ten_paragraphs_on_1_5_have_no_long_gap(load, monkeypatch):
    """The worst cases: much silence, and just too little to be cut, meeting at a join."""
    tts = load("1.5")
    quiet = [SILENCE]
    rendered = []
    takes = [[7, *quiet * 30], [*quiet * 30, 9], [7, *quiet * 200, 9], [7, *quiet * 30, 9], [*quiet * 25, 7]] * 2
    results = (Result([*codes, 8193], [], "stop", 0, None, torch.zeros(len(codes) + 1, 256)) for codes in takes)
    intercept(monkeypatch, tts, lambda decode, sampling: next(results))
    monkeypatch.setattr(
        tts.family.gpt, "latents", lambda prompt, codes: rendered.append(codes) or torch.zeros(len(codes), 256)
    )
    monkeypatch.setattr(tts.family, "vocoder", lambda latents, *_: torch.zeros(1024 * latents.shape[2]))
    speech = tts.infer("A short paragraph.\n\n" * 10, VOICE, max_text_tokens_per_segment=20)
    assert [round((s.end - s.start) * 24000 / 1024) for s in speech.segments] == [11, 11, 12, 32, 11] * 2
    assert len(rendered) == 6, "takes shortened before their end need a second pass, and no others do"
    heard = "".join("s" if code == SILENCE else " " for take in takes for code in shorten_silence(take))
    assert max(map(len, heard.split())) * 1024 / 24000 <= 1.5


@pytest.mark.parametrize("beams", [1, 3])
def test_typical_sampling_gives_the_same_codes_with_and_without_accel(load, beams):
    def codes(accel, **typical):
        options = {"do_sample": False, "num_beams": beams, "max_mel_tokens": 5}
        return load("1.5", accel=accel).infer("Hello.", VOICE, **options, **typical).segments[0].codes

    narrow = {"typical_sampling": True, "typical_mass": 0.2}
    assert codes(True, **narrow) == codes(False, **narrow) != codes(True)
    assert codes(True, typical_sampling=False, typical_mass=0.2) == codes(True)


def test_typical_sampling_has_upstream_s_defaults(load):
    options = load("1.5").resolve_options
    assert sampling_of(options({})).typical_mass == sampling_of(options({"typical_mass": 0.9})).typical_mass == 1
    assert sampling_of(options({"typical_sampling": True})).typical_mass == 0.9
