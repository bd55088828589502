"""The aligner, with the real whisper-tiny, on speech whose joins are known."""

import shutil

import numpy as np
import pytest
import torch

from benchmarks.word_references import SPLICED, chained, spliced
from tests.support import error, unavailable
from tests.test_docs import ROOT, examples
from ttsaccel import MissingError, SynthesisError
from ttsaccel.audio.reader import Clip, resample
from ttsaccel.models.aligner import DEFAULT, Aligner, timing
from ttsaccel.models.indextts.download import download_aligner

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def aligner():
    try:
        return Aligner(download_aligner(None, force=False))
    except MissingError as cause:
        unavailable(f"{DEFAULT} could not be downloaded: {cause}")


def case_of(lang, index):
    if not shutil.which("espeak-ng"):
        unavailable("espeak-ng is not installed")
    return spliced(SPLICED[lang][index], lang)


def assert_close(found, known):
    errors = np.abs(np.subtract(found, known))
    assert np.median(errors) <= 0.08 and np.percentile(errors, 95) <= 0.2


def test_our_pass_of_whisper_equals_transformers(aligner, tts):
    from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

    speech = tts.infer("Good night, all.", seed=0)
    samples = resample(Clip(speech.audio, speech.sample_rate), 16000)
    whisper = aligner.load()
    tokens = whisper.tokenize(" Good night all")
    model = WhisperForConditionalGeneration.from_pretrained(aligner.source, attn_implementation="eager")
    mel = WhisperFeatureExtractor()(samples, sampling_rate=16000, return_tensors="pt").input_features
    ids = torch.tensor([[50258, 50259, 50359, 50363, *tokens[:-1]]])
    with torch.inference_mode():
        layers = model(mel, decoder_input_ids=ids, output_attentions=True).cross_attentions
        ours = whisper.attention(np.pad(samples, (0, 480000 - len(samples))), tokens, "en").softmax(-1)
    theirs = torch.stack([layers[layer][0, head, 3:] for layer, head in model.generation_config.alignment_heads])
    assert error(ours, theirs) < 1e-3


@pytest.mark.parametrize("lang", SPLICED)
def test_words_are_found_at_their_joins(aligner, lang):
    cases = [case_of(lang, index) for index in range(len(SPLICED[lang]))]
    found = [times for case in cases for times in aligner.times(case.clip, case.words, lang)]
    assert_close(found, [times for case in cases for times in case.times])


def test_speech_that_is_longer_than_a_window_is_taken_in_several(aligner, monkeypatch):
    case = chained([case_of("es", index) for index in range(4)])
    monkeypatch.setattr(timing, "WINDOW", 300)
    assert_close(aligner.times(case.clip, case.words, "es"), case.times)


def test_no_word_takes_a_pause(aligner, tts):
    first, second = tts.infer_batch(["We came home", "and it was dark."], seed=0)
    samples = np.concatenate([first.audio, np.zeros(2 * tts.sample_rate, np.float32), second.audio])
    times = aligner.times(Clip(samples, tts.sample_rate), "We came home and it was dark.".split(), "en")
    assert first.duration - 0.4 < times[2][1] <= first.duration + 0.02
    assert first.duration + 1.98 <= times[3][0] < first.duration + 2.3


def test_the_documented_example(aligner):
    [example] = examples(ROOT / "docs" / "words.md")
    names = {}
    exec(example, names)
    *_, price = words = names["speech"].words
    assert not price.estimated and price.end - price.start > 1 > words[2].end


def test_too_little_sound_is_an_error(aligner):
    for samples in (np.zeros(16000, np.float32), np.ones(10, np.float32), np.ones(700, np.float32)):
        with pytest.raises(SynthesisError, match="The speech is"):
            aligner.times(Clip(samples, 16000), ["one", "two", "three"], "en")
