"""Runs a recorded case through `infer`, and notes each stage under the kit's name for it."""

import json
import wave
from collections import defaultdict

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from ttsaccel.models.indextts.nets import features
from ttsaccel.models.indextts.nets.solver import Solver
from ttsaccel.models.indextts.semantic import Semantic
from ttsaccel.text.frontend import Script, TextSegment

GREEDY = {"do_sample": False, "num_beams": 1}


def read_clip(path):
    """Without soundfile, which a bare GPU machine may lack."""
    with wave.open(str(path)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        return samples.reshape(-1, file.getnchannels()), file.getframerate()


def read_case(kit, version, name):
    folder = kit / "recordings" / f"{version}-small"
    case = json.loads((folder / "cases.json").read_text("utf-8"))["cases"][name]
    for holder, key in ((case, "voice"), (case["options"], "emo_audio_prompt")):
        if key in holder:
            holder[key] = read_clip(kit / "clips" / holder[key])
    return case, load_file(folder / f"{name}.safetensors")


def run(tts, case, recorded, **options):
    """With upstream's ids (less the 0 and 1 that it removes) and upstream's noise."""
    family = tts.family
    calls = defaultdict(list)
    stages = {}
    lang = case.get("lang", "en").lower()
    pieces = [TextSegment("x" * 50, [i for i in s["ids"] if i > 1], lang) for s in case["segments"]]

    def watch(name, owner, attribute="forward", change=lambda *args: args):
        original = getattr(owner, attribute)

        def watched(*args, **kwargs):
            result = original(*change(*args), **kwargs)
            calls[name].append((args, result.clone() if isinstance(result, torch.Tensor) else result))
            return result

        patch.setattr(owner, attribute, watched)

    def recorded_noise(flow_inputs, steps):
        [flow_input] = flow_inputs
        drawn = recorded[f"{len(calls['mel'])}.noise"][..., flow_input.prompt.shape[2] :]
        assert drawn.shape == flow_input.noise.shape
        return [flow_input._replace(noise=drawn.to(tts.device))], steps

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tts, "script", lambda *_: Script(pieces, 0))
        tts._voices._cache.clear()
        watch("resampled", features, "sinc_resample")
        watch("conditioning", family, "condition")
        watch("prompt", family, "prompt")
        watch("vocoder", family.vocoder)
        watch("speaker", family.speaker)
        if tts.model != "2.5":
            watch("speaker_conformer", family.speaker[0])
        if tts.model == "1.5":
            watch("reference_mel", features, "htk_mel")
            watch("speaker_embedding", family.ecapa)
        else:
            watch("reference_mel", features, "slaney_mel")
            watch("w2v", Semantic, "__call__")
            watch("w2v_model", family.semantic, "extractor")
            watch("style", family.campplus)
            watch("emotion_conformer", family.emotion.encode[0])
            watch("emotions", family.emotion.encode)
            watch("emotion", family.emotion, "choose")
            watch("codec", family.codec)
            watch("latent", family.gpt, "latents")
            watch("regulator", family.regulator)
            patch.setattr(family, "render_batch", 1)  # batches and graphs have a test of their own
            patch.setattr(family, "flow", Solver(family.flow.model))
            watch("velocity", family.flow.model, "velocity")
            watch("mel", family, "flow", recorded_noise)
        speech = tts.infer("x", case["voice"], **case["options"] | GREEDY | options)

    def given(name, call=0, argument=0):
        return calls[name][call][0][argument]

    def made(name, call=0):
        return calls[name][call][1]

    stages = {name: made(name) for name in ("speaker_conformer", "reference_mel", "style", "emotion") if calls[name]}
    stages["conditioning"] = made("conditioning")[None]
    stages["speaker_latents"] = made("speaker").view(1, -1, family.gpt.sizes.width)
    if tts.model == "1.5":
        stages |= {"audio_24k": made("resampled")[None], "speaker_embedding": made("speaker_embedding").mT}
    else:  # the first pass is the speaker's; the last is the emotion clip's
        for prefix, call in (("", 0), ("emotion_", -1)):
            stages[f"{prefix}audio_16k"] = given("w2v", call, 1)[None]
            stages[f"{prefix}w2v_input"] = made("w2v_model", call)["input_features"]
            stages[f"{prefix}w2v_mask"] = made("w2v_model", call)["attention_mask"]
            stages[f"{prefix}w2v_features"] = made("w2v", call)
        stages |= {
            "audio_22k": given("reference_mel")[None],
            "campplus_input": given("style"),
            "emotion_conformer": made("emotion_conformer", -1),
            "emotion_of_speaker": made("emotions")[0],
            "emotion_of_clip": made("emotions", -1)[0],
            "prompt_condition": made("regulator"),
        }
    if tts.model == "2":
        stages |= {"reference_codes": made("codec"), "reference_quantized": given("regulator")}
    for i in range(len(pieces)):
        own = {"prompt_embeddings": made("prompt", i)[None, :-1], "waveform": made("vocoder", i)[None, None]}
        if tts.model == "1.5":
            own["latent"] = given("vocoder", i).mT
        else:
            last = i - len(pieces)
            own |= {
                "semantic": given("regulator", last),
                "condition": made("regulator", last),
                "mel": made("mel", i)[0],
            }
            own["first_velocity"] = made("velocity", 25 * i).mT
            own |= {"latent": made("latent", i)[None]} if tts.model == "2" else {}
        stages |= {f"{i}.{name}": value for name, value in own.items()}
    return speech, stages, [prompt for _, prompt in calls["prompt"]]


def comparable(name, recorded, ours):
    """Upstream's tensor without what we never compute: masked rows, and the prompt's velocity."""
    if name.endswith("prompt_embeddings"):
        return recorded[name][:, recorded[name.replace("prompt_embeddings", "attention_mask")][0, :-1].bool()]
    return recorded[name][..., -ours.shape[2] :] if name.endswith("first_velocity") else recorded[name]
