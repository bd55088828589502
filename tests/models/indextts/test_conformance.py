"""Every stage of every version against upstream's recordings, within the kit's tolerances."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.kernels.test_sampling import make_sequences
from tests.models.indextts import folders, recorder
from tests.support import CPU, GPU, error, intercept
from ttsaccel import IndexTTS
from ttsaccel.accel import Engine, Sampling
from ttsaccel.kernels import numba_ops, reference
from ttsaccel.kernels.state import SequenceState
from ttsaccel.models.checkpoint import Checkpoint
from ttsaccel.models.gpt import read_decoder

TRIMMED = [("1.5", "english"), ("2", "english"), ("2.5", "chinese_emotion_audio")]
WHOLE = {
    "1.5": ["english", "chinese", "two_segments", "long_reference"],
    "2": ["english", "chinese_emotion_audio", "emotion_vector"],
    "2.5": ["english", "chinese_emotion_audio", "emotion_vector", "long_reference"],
}
MARKS = {"1.5": [pytest.mark.gpu], "2": [], "2.5": []}  # the others' recordings need the real soxr
TRIMMED_CASES = [pytest.param(version, name, marks=MARKS[version]) for version, name in TRIMMED]
CASES = [pytest.param(version, name, False, marks=MARKS[version]) for version, name in TRIMMED]
CASES += [pytest.param(v, name, True, marks=pytest.mark.slow) for v, names in WHOLE.items() for name in names]
DECODING = {
    "greedy": {},
    "greedy_no_penalty": {"repetition_penalty": 1},
    "beam": {"num_beams": 3},
    "beam_length_penalty": {"num_beams": 3, "length_penalty": 1},
}
SEARCH = Sampling(temperature=0, repetition_penalty=10, length_penalty=0, max_new_tokens=100, seed=0)
ELSEWHERE = ("attention_mask", "noise", "logits", "pcm")  # inputs, or compared on their own


def tolerance(version, stage):
    reference_side = not stage[0].isdigit() or stage.endswith("prompt_embeddings")
    return 2e-4 if version != "1.5" and reference_side else 5e-5


def test_no_recorded_case_is_left_out():
    for version, names in WHOLE.items():
        files = (folders.whole_kit() / "recordings" / f"{version}-small").glob("*.safetensors")
        assert sorted(file.stem for file in files) == sorted(names)


@pytest.mark.filterwarnings("ignore:.*trimmed to its first 15 s")
@pytest.mark.parametrize(("version", "name", "whole"), CASES)
def test_every_stage(load, small, monkeypatch, version, name, whole):
    tts = load(version, whole)
    case, recorded = recorder.read_case(folders.whole_kit() if whole else folders.TRIMMED, version, name)
    speech, stages, prompts = recorder.run(tts, case, recorded)
    assert [[*s.codes, 8193] for s in speech.segments] == [s["codes"] for s in case["segments"]]
    for stage in recorded:
        if not stage.endswith(ELSEWHERE) and "cached" not in stage:
            theirs = recorder.comparable(stage, recorded, stages[stage])
            assert error(stages[stage], theirs) <= (tolerance(version, stage) if theirs.is_floating_point() else 0), (
                stage
            )

    assert (speech.sample_rate, len(speech.audio)) == (case["sample_rate"], len(recorded["pcm"]))
    steps = np.abs((speech.audio * 32767).astype(int) - recorded["pcm"].numpy())
    for segment in speech.segments:  # our fade
        end = round(segment.end * speech.sample_rate)
        steps[end - round(0.02 * speech.sample_rate) : end] = 0
    assert steps.max() <= 2

    gpt = tts.family.gpt
    head = read_decoder(Checkpoint(small(version, whole) / "gpt.pth"), gpt.sizes)
    for i, (segment, prompt) in enumerate(zip(case["segments"], prompts, strict=True)):
        check_decoding(gpt.engine, head, prompt, segment, recorded, f"{i}.", version)
        for kind in ("greedy", "beam"):
            baseline = load(version, whole, accel=False).family.gpt.engine
            result = baseline.submit(prompt, replace(SEARCH, **DECODING[kind])).result()
            assert result.tokens == segment["decoding"][kind]["codes"]
        if "cached" in segment:  # what upstream's 1.5 does in half precision: it skips position 1
            engine = Engine(replace(head, position_offset=1), device=GPU, precision="float32", cache_bytes=2**26)
            check_decoding(engine, head, prompt, segment["cached"], recorded, f"{i}.cached.", version)
            with torch.inference_mode():
                latents = gpt.latents(prompt, segment["cached"]["codes"][:-1])
                sound = tts.family.vocoder(latents.T[None], stages["speaker_embedding"].mT)
            assert error(latents, recorded[f"{i}.cached.latent"][0]) <= 5e-5
            assert error(sound, recorded[f"{i}.cached.waveform"].flatten()) <= 5e-5


def check_decoding(engine, decoder, prompt, segment, recorded, prefix, version):
    settings = [replace(SEARCH, output_hidden_states=True, **options) for options in DECODING.values()]
    results = dict(zip(DECODING, engine.generate([prompt] * len(settings), settings), strict=True))
    recorded_kinds = segment["decoding"].keys()  # the long cases have two, and no logits
    for kind in {"greedy", "beam"} | (results.keys() & recorded_kinds):
        result = results[kind]
        expected = segment["decoding"][kind]
        assert result.tokens == expected["codes"], kind
        if "score" in expected:
            assert result.score == pytest.approx(expected["score"], rel=5e-5, abs=1e-4)
    if recorded_kinds == {"greedy", "beam"}:
        return
    logits = results["greedy"].hidden_states.cpu() @ decoder.head.weight.float().T + decoder.head.bias
    assert error(logits[:3], recorded[f"{prefix}logits"]) <= 5e-5
    assert error(logits[range(len(logits)), segment["codes"]], recorded[f"{prefix}chosen_logits"]) <= 5e-5

    # What survives the default filters at the first step. 16 beams offer every survivor at once.
    filters = Sampling(top_k=30, top_p=0.8, repetition_penalty=10, temperature=1 if version == "1.5" else 0.8)
    for kind, beams, draws, ops in (("sampled", 1, 1000, numba_ops), ("beam_sampled", 16, 1, reference)):
        sequences, rows = make_sequences([replace(filters, num_beams=beams)], 8194, CPU)
        sequences = SequenceState(*(field[rows[:1]].repeat_interleave(draws, 0) for field in sequences))
        sequences.seed.copy_(torch.arange(draws))
        sequences.seen.zero_()
        sequences.seen[:, 0] = 2  # id 1
        sequences.seen[:, 256] = 1  # id 8192
        offers = ops.sample_candidates(logits[:1].repeat(draws, 1), sequences, torch.arange(draws, dtype=torch.int32))
        offered = offers.key > -math.inf
        ours = dict(zip(map(str, offers.token[offered].tolist()), offers.score[offered].tolist(), strict=True))
        expected = segment["decoding"][kind]["first_step_scores"]
        assert ours.keys() == expected.keys()
        assert beams == 1 or ours == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("precision", "limit"), [("float16", 0.01), ("bfloat16", 0.05), ("int8", 0.05)])
@pytest.mark.parametrize(("version", "name"), TRIMMED_CASES)
def test_lower_precision_stays_close(small, quick_halves, monkeypatch, version, name, precision, limit):
    tts = IndexTTS(small(version), device=GPU, precision=precision)
    case, recorded = recorder.read_case(folders.TRIMMED, version, name)
    codes = case["segments"][0]["codes"]
    head = read_decoder(Checkpoint(small(version) / "gpt.pth"), tts.family.gpt.sizes).head

    def same_codes(decode, sampling):  # one flipped near-tie would change all that follows
        result = decode(replace(sampling, max_new_tokens=1, output_hidden_states=True))
        assert error(result.hidden_states.cpu() @ head.weight.float().T + head.bias, recorded["0.logits"][:1]) < limit
        return replace(result, tokens=codes, finish_reason="stop", hidden_states=None)

    intercept(monkeypatch, tts, same_codes)
    if version == "2":  # likewise for the reference's codes, most of which must survive
        quantise = tts.family.codec.forward

        def same_reference(x):
            assert (quantise(x).cpu() == recorded["reference_codes"]).float().mean() > 0.8
            return recorded["reference_codes"].to(GPU)

        monkeypatch.setattr(tts.family.codec, "forward", same_reference)
    _, stages, _ = recorder.run(tts, case, recorded)
    errors = {s: error(x, recorder.comparable(s, recorded, x)) for s, x in stages.items() if s in recorded}
    assert max(errors.values()) < limit, errors
    if precision != "int8":
        assert errors["0.waveform"] > 1e-5, "this ran in float32"
        vocoder = getattr(tts.family.vocoder, "model", tts.family.vocoder)  # a GPU's wraps the plain one
        assert vocoder.ups[0].weight.dtype == torch.float16
        assert vocoder.conv_post.weight.dtype == torch.float32
