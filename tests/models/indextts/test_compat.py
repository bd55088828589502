"""Programs written for upstream's classes. It is here, and not in a folder of its own, to share the checkpoints."""

import functools
import inspect
import itertools
import shutil
import weakref
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import yaml

from tests.models.indextts import folders
from ttsaccel import IndexTTS, InputError, MissingError
from ttsaccel.compat import infer, infer_v2, infer_v2_5
from ttsaccel.errors import FallbackWarning
from ttsaccel.models.indextts.emotion_text import EmotionReader

CLIP = str(folders.TRIMMED / "clips" / "english_22k.wav")
CLASSES = {"1.5": infer.IndexTTS, "2": infer_v2.IndexTTS2, "2.5": infer_v2_5.IndexTTS2}
QUICK = {"max_mel_tokens": 6}
SAD = [0, 0, 0.8, 0, 0, 0, 0, 0]

pytestmark = pytest.mark.filterwarnings("ignore:.*was cut off")


@pytest.fixture(scope="module")
def model(small):
    @functools.cache
    def build(version):
        folder = small(version)
        return CLASSES[version](cfg_path=f"{folder}/config.yaml", model_dir=str(folder), device="cpu")

    return build


@pytest.fixture
def nano():
    return infer_v2_5.IndexTTS2(model_dir="nano", use_bf16=True, device="cpu", use_deepspeed=True)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(EmotionReader, "__call__", lambda self, text: SAD)


def arguments(function):
    return " ".join(str(p.replace(annotation=p.empty)) for p in inspect.signature(function).parameters.values())


def test_the_arguments_are_upstream_s():
    start = "cfg_path='checkpoints/config.yaml' model_dir='checkpoints'"
    flags = "device=None use_cuda_kernel=None use_deepspeed=False use_accel=False use_torch_compile=False"
    rest = (
        "emo_audio_prompt=None emo_alpha=1.0 emo_vector=None use_emo_text=False emo_text=None use_random=False "
        "interval_silence=200 verbose=False max_text_tokens_per_segment=120 stream_return=False more_segment_before=0"
    )
    first = "self audio_prompt text output_path verbose=False max_text_tokens_per_segment"
    second = "self spk_audio_prompt text output_path"
    expected = {
        infer.IndexTTS: f"{start} use_fp16=True device=None use_cuda_kernel=None",
        infer.IndexTTS.infer: f"{first}=120",
        infer.IndexTTS.infer_fast: f"{first}=100 segments_bucket_max_size=4",
        infer_v2.IndexTTS2: f"{start} use_fp16=False {flags} use_qwen_emo=True aux_paths=None",
        infer_v2.IndexTTS2.infer: f"{second} {rest}",
        infer_v2_5.IndexTTS2: f"{start} use_bf16=False {flags} use_qwen_emo=False",
        infer_v2_5.IndexTTS2.infer: f"{second} lang {rest} duration_factor=1.0 text_normalization=True",
    }
    assert {function: arguments(function).partition(" **")[0] for function in expected} == expected


@pytest.mark.slow
@pytest.mark.parametrize(("version", "own"), [("2", {}), ("2.5", {"lang": "EN"})])
def test_each_form_of_call_gives_what_the_library_does(model, version, own):
    """The first six are the forms in upstream's README; the rest are what it also accepts."""
    tts = model(version)
    forms = [
        ({}, {}),
        ({"emo_audio_prompt": CLIP}, {"emo_audio_prompt": CLIP}),
        ({"emo_audio_prompt": CLIP, "emo_alpha": 0.9}, {"emo_audio_prompt": CLIP, "emo_alpha": 0.9}),
        ({"emo_vector": SAD, "use_random": False}, {"emo_vector": SAD}),
        ({"emo_alpha": 0.6, "use_emo_text": True}, {"emo_vector": SAD, "emo_alpha": 0.6}),
        ({"emo_alpha": 0.6, "use_emo_text": True, "emo_text": "Oh no."}, {"emo_vector": SAD, "emo_alpha": 0.6}),
        ({"emo_alpha": 0.65, "use_random": True, "emo_text": "Unused.", "emo_audio_prompt": ""}, {}),
        ({"emo_vector": SAD, "emo_audio_prompt": "absent.wav", "emo_alpha": 1.6}, {"emo_vector": SAD}),
        ({"top_k": None, "num_beams": 3.0, "do_sample": 1}, {"top_k": 0}),
        ({"duration_factor": 1.2}, {"duration_factor": 1.2}),
    ]
    quick = QUICK | own | {"seed": 1, "flow_steps": 1}
    for theirs, ours in forms:
        path = tts.infer(spk_audio_prompt=CLIP, text="Hi.", output_path="out/gen.wav", verbose=True, **quick | theirs)
        assert path == "out/gen.wav"
        assert soundfile.read(path)[0] == pytest.approx(tts.tts.infer("Hi.", CLIP, **quick | ours).audio, abs=1e-4)


def test_1_5_returns_the_path_or_the_samples(model):
    tts = model("1.5")
    assert tts.infer(CLIP, "Hi.", "gen.wav", seed=1, **QUICK) == "gen.wav"
    rate, samples = tts.infer_fast(CLIP, "Hi.", None, seed=1, sentences_bucket_max_size=2, **QUICK)
    assert (rate, samples.dtype, samples.shape[1]) == (24000, np.int16, 1)
    assert samples == pytest.approx(soundfile.read("gen.wav", dtype="int16", always_2d=True)[0], abs=2)


def test_torch_s_seed_repeats_a_take(nano):
    def take(seed):
        if seed:
            torch.manual_seed(seed)
        return nano.infer("alto", "Good morning to you.", None, "EN")[1].tobytes()

    with torch.random.fork_rng([]):
        assert take(5) == take(5) != take(None)


def test_a_stream_is_each_segment_and_then_its_silence(nano):
    text = "The gate was left open. The geese got out."
    options = {"seed": 1, "max_text_tokens_per_segment": 24, "interval_silence": 100}
    chunks = list(nano.infer("alto", text, "whole", "EN", stream_return=True, **options))
    assert [bool(chunk.any()) for chunk in chunks] == [True, False, True, False]
    assert {(chunk.dtype, len(chunk)) for chunk in chunks} == {(torch.float32, 1)}
    assert chunks[1].shape == (1, 2205)
    [(_, whole)] = nano.infer_generator("alto", text, None, "EN", **options)
    assert torch.cat(chunks[:-1], 1).T.numpy() == pytest.approx(whole, abs=1.01)
    assert soundfile.info("whole").frames == len(whole)


def test_progress_wordless_text_and_an_unknown_keyword(nano):
    seen = []
    nano.gr_progress = lambda value, desc: seen.append(value)
    nano.infer("alto", "Hello.", None, "EN")
    assert seen == [0, 1]
    assert nano.infer("alto", "...", "gen.wav", "EN") is None
    assert list(nano.infer("alto", "", None, "EN", stream_return=True)) == []
    with pytest.raises(InputError, match="top_q"):
        nano.infer("alto", "Hello.", None, "EN", top_q=1)


def test_the_attributes_that_pages_and_nodes_touch(model):
    tts = model("2")
    assert tts.device == "cpu"
    assert tts.cfg.gpt.max_mel_tokens == tts.cfg["gpt"]["max_mel_tokens"] > 0
    assert not hasattr(tts.cfg, "absent")
    assert tts.qwen_emo.inference("Oh no.")["sad"] == 0.8
    assert tts.normalize_emo_vec([0.2, 0, 0, 0, 0, 0, 0, 0.4]) == pytest.approx([0.1875, 0, 0, 0, 0, 0, 0, 0.225])
    assert sum(tts.normalize_emo_vec([1] * 8, apply_bias=False)) == pytest.approx(0.8)
    text = "The gate was left open. The geese got out."
    tokens = tts.tokenizer.tokenize(text)
    segments = tts.tokenizer.split_segments(tokens, max_text_tokens_per_segment=len(tokens) - 2)
    assert len(segments) == 2
    assert [token for segment in segments for token in segment] == tokens


def test_terms_added_to_the_glossary_are_read(nano):
    nano.normalizer.term_glossary["SQL"] = "sequel"
    assert "sequel" in nano.normalizer.normalize("I like SQL.").lower()
    nano.normalizer.save_glossary_to_yaml("terms.yaml")
    nano.normalizer.term_glossary.clear()
    assert nano.normalizer.load_glossary_from_yaml("terms.yaml")
    assert (
        "sequel" in nano.split_text_by_tokens(nano.normalizer.with_added_terms("SQL", None), 50, "<|en|> ")[0].lower()
    )
    nano.normalizer.enable_glossary = False
    assert "sequel" not in nano.normalizer.normalize("I like SQL.").lower()


@pytest.mark.slow
def test_a_config_and_auxiliary_models_may_lie_elsewhere(small, model):
    folder = folders.linked_copy(small("2"), Path("model").absolute())
    config = yaml.safe_load((folder / "config.yaml").read_text()) | {"version": 7}
    Path("other.yaml").write_text(yaml.safe_dump(config))
    (folder / "config.yaml").unlink()
    shutil.move(folder / "hf_cache", "aux")
    aux_paths = {
        "w2v_bert": "aux/w2v-bert-2.0",
        "bigvgan": "aux/bigvgan",
        "campplus": "aux/campplus_cn_common.bin",
        "semantic_codec": "aux/semantic_codec_model.safetensors",
    }
    tts = infer_v2.IndexTTS2("other.yaml", "model", device="cpu", aux_paths=aux_paths)
    assert (tts.model_version, tts.tts.fingerprint) == (7, model("2").tts.fingerprint)
    with pytest.raises(MissingError, match=r"absent\.yaml"):
        infer_v2.IndexTTS2("absent.yaml", "model")


@pytest.fixture
def speeches(monkeypatch):
    """What each call of our own `infer` returned."""
    made = []
    own_infer = IndexTTS.infer

    def recorded(*args, **kwargs):
        made.append(own_infer(*args, **kwargs))
        return made[-1]

    monkeypatch.setattr(IndexTTS, "infer", recorded)
    return made


def test_an_unloaded_model_returns_with_its_glossary(nano):
    nano.text_process.term_glossary["SQL"] = "sequel"
    _, before = nano.infer("alto", "SQL.", None, "EN", seed=1)
    family = weakref.ref(nano.tts.family)
    nano.unload()
    assert family() is None
    assert "sequel" in nano.normalizer.normalize("SQL").lower()
    np.testing.assert_array_equal(nano.infer("alto", "SQL.", None, "EN", seed=1)[1], before)


def test_to_cpu_frees_a_gpu_to_which_the_next_call_returns(monkeypatch):
    asked = []

    def on_cpu(model, device):
        asked.append(str(device))
        return IndexTTS(model, device="cpu")

    monkeypatch.setattr("ttsaccel.compat.base.pick_device", torch.device)
    monkeypatch.setattr("ttsaccel.tts.reloading.IndexTTS", on_cpu)
    tts = infer_v2.IndexTTS2(model_dir="nano", device="cuda:0")
    family = weakref.ref(tts.tts.family)
    assert tts.to("cuda:0").tts.family is family()
    assert tts.to("cpu") is tts
    assert family() is None
    assert tts.infer("alto", "Hi.", None)
    assert tts.to("cuda:1").infer("alto", "Hi.", None)
    assert asked == ["cuda:0", "cuda:0", "cuda:1"]


def test_a_model_that_is_dropped_frees_its_weights():
    tts = infer_v2.IndexTTS2(model_dir="nano", device="cpu")
    family = weakref.ref(tts.tts.family)
    del tts
    assert family() is None


def test_low_vram_keeps_segments_short(speeches):
    tts = infer_v2_5.IndexTTS2(model_dir="nano", device="cpu", low_vram=True, use_cuda_kernel=True)
    assert not tts.use_cuda_kernel
    text = "The gate was left open all night, and so the geese got out again. " * 3
    tts.infer("alto", text, None, "EN", **QUICK)
    tts.low_vram = False
    tts.infer("alto", text, None, "EN", **QUICK)
    assert len(speeches[0].segments) > len(speeches[1].segments)


def test_keywords_that_are_off_or_renamed_keep_the_engine(nano, speeches):
    nano.infer("alto", "Hello there.", None, "EN", no_repeat_ngram_size=0, use_cache=True, max_new_tokens=5, **QUICK)
    assert len(speeches[0].segments[0].codes) == 5
    assert list(nano.infer("alto", "Hi.", None, "EN", stream_return=True, typical_p=1.0, speech_speed=2))
    assert nano.tts.engine is not None
    with pytest.raises(InputError, match="num_return_sequences"):
        nano.infer("alto", "Hi.", None, "EN", num_return_sequences=2)


@pytest.mark.slow
def test_transformers_honours_the_keywords_that_upstream_passes_on(nano, speeches):
    def repeats(speech):
        pairs = list(itertools.pairwise(speech.segments[0].codes))
        return len(pairs) - len(set(pairs))

    call = {"seed": 1, "num_beams": 1, "repetition_penalty": 1.0, "max_mel_tokens": 80}
    with pytest.warns(FallbackWarning, match="no_repeat_ngram_size"):
        nano.infer("alto", "No no no no no.", None, "EN", no_repeat_ngram_size=2, **call)
    nano.infer("alto", "No no no no no.", None, "EN", **call)
    assert repeats(speeches[0]) == 0 < repeats(speeches[1])

    nano.unload()
    call |= {"max_text_tokens_per_segment": 8, "min_new_tokens": 80}
    chunks = list(nano.infer("alto", "Hello there. Good night.", None, "EN", stream_return=True, **call))
    assert {len(segment.codes) for segment in speeches[2].segments} == {80}
    assert len(chunks) == 2 * len(speeches[2].segments) > 2
    np.testing.assert_array_equal(torch.cat(chunks[::2], 1)[0], speeches[2].audio * 32767)


@pytest.mark.slow
def test_qwen_emotion_reads_from_its_own_folder(small, monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr("ttsaccel.models.indextts.emotion_text.REPLY_TOKENS", 4)
    qwen = infer_v2.QwenEmotion(str(small("2", True) / "qwen0.6bemo4-merge"), device="cpu")
    weights = qwen.inference("Oh no.")  # random weights name no emotion, which means calm
    assert list(weights.items())[-2:] == [("surprised", 0), ("calm", 1)]
    with pytest.raises(MissingError, match=r"config\.json is missing"):
        infer_v2_5.QwenEmotion("absent")
