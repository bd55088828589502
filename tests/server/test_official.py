import base64

import pytest

from tests.models.indextts import folders
from tests.server.serving import CLIP, in_thread, same_sound
from ttsaccel import IndexTTS
from ttsaccel.server.voices import Store

HAPPY = [0.8, 0, 0, 0, 0, 0, 0, 0]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*cut off")
def test_2_5_takes_emotions_and_a_voice_that_was_uploaded_to_nano(tts, tmp_path, monkeypatch):
    short = CLIP[:60000]
    Store(tmp_path).add("me", tts.voice(short), None)
    folders.write_trimmed("2.5", tmp_path / "model")
    with IndexTTS(tmp_path / "model", device="cpu", precision="float32") as big, in_thread(big, tmp_path) as client:
        monkeypatch.setattr(big._family.emotion, "reader", {"Cheerfully.": HAPPY}.__getitem__)
        ask = {"model": "IndexTeam/IndexTTS-2.5", "voice": "me", "max_new_tokens": 6}
        quick = {"flow_steps": 1}
        clip = "data:;base64," + base64.b64encode(short).decode()
        for fields, options in [
            ({"instructions": "Cheerfully.", "extra_params": quick, "stream": False}, {"emo_vector": HAPPY}),
            ({"extra_params": quick | {"emo_audio": clip, "exact": True}}, {"emo_audio_prompt": short}),
        ]:
            expected = big.infer("Hello.", short, seed=1, max_mel_tokens=6, **quick, **options)
            same_sound(client.say(**ask, **fields).content, expected)
