"""Checkpoint folders in the official layout, from the whole kit or from our trimmed copy."""

import base64
import importlib.util
import io
import json
import os
from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import save_file

TRIMMED = Path(__file__).parent / "kit"
WHOLE = Path(os.environ.get("TTSACCEL_KIT", ""))
VERSIONS = ["1.5", "2", "2.5"]


def whole_kit():
    """It is not in the repository, so it is required only where TTSACCEL_KIT names it."""
    if not os.environ.get("TTSACCEL_KIT"):
        pytest.skip("TTSACCEL_KIT does not name the whole conformance kit")
    if not (WHOLE / "make_checkpoint.py").exists():
        pytest.fail(f"the whole conformance kit is not at {WHOLE}")
    return WHOLE


def generator(kit):
    spec = importlib.util.spec_from_file_location("make_checkpoint", kit / "make_checkpoint.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def encoder(size, inner, heads):
    return dict(output_size=size, linear_units=inner, attention_heads=heads, num_blocks=2, perceiver_mult=2)


def vocoder(rates, width):
    return dict(
        upsample_rates=rates,
        upsample_kernel_sizes=[8, 8, 4, 4, 4, 4],
        upsample_initial_channel=width,
        resblock_kernel_sizes=[3, 7, 11],
        resblock_dilation_sizes=[[1, 3, 5]] * 3,
    )


def config(version):
    gpt = dict(
        model_dim=256,
        heads=4,
        layers=3,
        max_text_tokens=600,
        max_mel_tokens=1815,
        number_mel_codes=8194,
        number_text_tokens=60509 if version == "2.5" else 12000,
        condition_module=encoder(128, 192, 2),
    )
    if version == "1.5":
        bigvgan = vocoder([4, 4, 4, 4, 2, 2], 384) | {"speaker_embedding_dim": 96}
        return {"gpt": gpt | {"max_mel_tokens": 800}, "bigvgan": bigvgan}
    gpt |= dict(model_dim=1280, heads=20, layers=2) if version == "2" else {}
    return {
        "gpt": gpt | {"emo_condition_module": encoder(96, 160, 3)},
        "semantic_codec": dict(
            hidden_size=1024,
            codebook_size=8192,
            codebook_dim=8,
            vocos_dim=64,
            vocos_intermediate_dim=160,
            vocos_num_layers=2,
        ),
        "s2mel": {
            "style_encoder": {"dim": 192},
            "length_regulator": {"sampling_ratios": [1] * 4},
            "DiT": dict(hidden_dim=128, num_heads=2, depth=5, content_dim=96),
            "wavenet": dict(num_layers=3, kernel_size=5),
        },
        "emo_num": [3, 17, 2, 8, 4, 5, 10, 24],
    }


def stand_in_files(version):
    """Configs with the small sizes, and tokenizers that know single characters only."""
    import sentencepiece

    letters = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["ABCDEFGHIJKLM NOPQRSTUVWXYZ ,.!?'-"]),
        model_writer=letters,
        model_type="char",
        vocab_size=37,
        bos_id=0,
        eos_id=1,
        unk_id=2,
        minloglevel=2,
    )
    tokens = [bytes([(i + 33) % 256]) for i in range(256)] + [b"\xff%d" % i for i in range(256, 58836)]
    settings = {
        "hf_cache/bigvgan/config.json": vocoder([4, 4, 2, 2, 2, 2], 384)
        | dict(use_tanh_at_final=False, use_bias_at_final=False),
        "hf_cache/w2v-bert-2.0/config.json": dict(hidden_size=1024, intermediate_size=64),
        "hf_cache/w2v-bert-2.0/preprocessor_config.json": dict(padding_value=1),
    }
    return {name: json.dumps(values).encode() for name, values in settings.items()} | {
        "config.yaml": yaml.safe_dump(config(version)).encode(),
        "bpe.model": letters.getvalue(),
        "multilingual_zh_ja_yue_char_del.tiktoken": b"".join(
            b"%b %d\n" % (base64.b64encode(t), i) for i, t in enumerate(tokens)
        ),
    }


def write_trimmed(version, folder):
    layout = json.loads((TRIMMED / "layouts" / f"{version}-small.json").read_text("utf-8"))
    files = stand_in_files(version)
    for name in [*layout["copy"], *layout["weights"]]:
        if name.startswith("qwen"):
            continue
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name in files:
            (folder / name).write_bytes(files[name])
        else:
            save = save_file if name.endswith(".safetensors") else torch.save
            save(generator(TRIMMED).make_file(name, layout["weights"][name], 0), folder / name)


def linked_copy(source, target):
    """Quick, and safe to change as long as a file is unlinked before it is rewritten."""
    for path in source.rglob("*"):
        if path.is_file():
            (target / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            os.link(path, target / path.relative_to(source))
    return target
