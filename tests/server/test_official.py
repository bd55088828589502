import base64

import pytest

from tests.models.indextts import folders
from tests.server.serving import CLIP, in_thread, same_sound
from ttsaccel import IndexTTS
from ttsaccel.models.indextts.folder import QWEN, QWEN_FILES, ModelFiles
from ttsaccel.server.voices import Store

HAPPY = [0.8, 0, 0, 0, 0, 0, 0, 0]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*cut off")
def test_2_5_takes_emotions_and_a_voice_that_was_uploaded_to_nano(tts, tmp_path, monkeypatch):
    short = CLIP[:60000]
    Store(tmp_path).add("me", tts.voice(short), None)
    folders.write_trimmed("2.5", tmp_path / "model")
    monkeypatch.setattr(ModelFiles, "has_qwen", lambda _: True)
    with IndexTTS(tmp_path / "model", device="cpu", precision="float32") as big, in_thread(big, tmp_path) as client:
        monkeypatch.setattr(big.family.emotion, "reader", {"Cheerfully.": HAPPY}.__getitem__)
        ask = {"model": "IndexTeam/IndexTTS-2.5", "voice": "me", "max_new_tokens": 6}
        quick = {"flow_steps": 1}
        clip = "data:;base64," + base64.b64encode(short).decode()
        for fields, options in [
            (
                {"instructions": "Cheerfully.", "extra_params": quick, "stream": False},
                {"emo_vector": HAPPY, "emo_alpha": 0.6},
            ),
            ({"extra_params": quick | {"emo_audio": clip, "exact": True}}, {"emo_audio_prompt": short}),
        ]:
            expected = big.infer("Hello.", short, seed=1, max_mel_tokens=6, **quick, **options)
            same_sound(client.say(**ask, **fields).content, expected)

        plain = client.say(**ask, response_format=None, extra_params=quick)
        exact = client.say(**ask, response_format="mp3", extra_params=quick | {"exact": True}, stream=True)
        assert plain.status_code == 200 and plain.content == exact.content


def test_the_emotion_model_is_present_only_with_all_of_its_files(tmp_path):
    (tmp_path / "config.yaml").write_text("gpt: {number_text_tokens: 60509}")
    (tmp_path / QWEN).mkdir()
    files = ModelFiles(tmp_path)
    for name in QWEN_FILES:
        assert not files.has_qwen()
        (tmp_path / QWEN / name).touch()
    assert files.has_qwen()
