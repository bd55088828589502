"""Loading the parts that the versions have in common."""

from typing import Any

import torch
from torch import nn

from ttsaccel.errors import MissingError
from ttsaccel.models.checkpoint import Checkpoint
from ttsaccel.models.gpt import Runtime, Sizes
from ttsaccel.models.indextts import cpu_audio, gpu_audio
from ttsaccel.models.indextts.config import Config
from ttsaccel.models.indextts.nets import bigvgan, conditioning, flow
from ttsaccel.models.indextts.nets.solver import Solver
from ttsaccel.util import heap


def gpt_sizes(config: Config, file: Checkpoint | None, prefix: int, position_offset: int) -> Sizes:
    names = "layers model_dim heads number_text_tokens max_text_tokens number_mel_codes max_mel_tokens"
    layers, width, heads, text_ids, text_length, codes, code_length = config.sizes("gpt", names)
    config.expect(
        "gpt",
        start_mel_token=codes - 2,
        stop_mel_token=codes - 1,
        start_text_token=0,
        stop_text_token=1,
        condition_type="conformer_perceiver",
    )
    if file and (f"gpt.h.{layers}.ln_1.weight" in file.tensors or width % heads):
        raise MissingError(
            f"{file.path} does not have the {layers} layers of {heads} heads that "
            f"{config.path} says. Use its own config."
        )
    return Sizes(
        layers=layers, width=width, heads=heads, text_ids=text_ids + 1,
        text_positions=text_length + 2,
        codes=codes, code_positions=code_length + 3, conditioning=prefix,
        position_offset=position_offset,
        penalised_ids=(1,),  # upstream stands in for the prompt with this id
    )  # fmt: skip


def clip_encoder(
    config: Config, file: Checkpoint, runtime: Runtime, kind: str, features: int, count: int, width: int
) -> nn.Sequential:
    """A conformer and a perceiver. `kind` is "" for the speaker's and "emo_" for the emotion's."""
    section = f"gpt.{kind}condition_module"
    config.expect(section, input_layer="conv2d2")
    size, heads, inner, depth, expansion = config.sizes(
        section, "output_size attention_heads linear_units num_blocks perceiver_mult"
    )
    where = (runtime.device, runtime.dtype)
    return nn.Sequential(
        file.build(
            lambda: conditioning.Conformer(features, size, heads, inner, depth),
            f"{kind}conditioning_encoder.",
            *where,
            conditioning.CONFORMER_NAMES,
        ),
        file.build(
            lambda: conditioning.Perceiver(size, width, heads, expansion, count),
            f"{kind}perceiver_encoder.",
            *where,
            conditioning.PERCEIVER_NAMES,
        ),
    )


def audio_dtype(runtime: Runtime) -> torch.dtype:
    """For w2v-BERT, the flow model and the vocoder. bfloat16's 8 bits of mantissa are too few for them."""
    return torch.float32 if runtime.dtype == torch.float32 else torch.float16


def vocoder(
    config: Config, section: str, file: Checkpoint, runtime: Runtime, inputs: int, speaker: int = 0
) -> bigvgan.Vocoder:
    def get(name: str, *default: object) -> object:
        return config.get(f"{section}.{name}".lstrip("."), *default)

    config.expect(
        section,
        resblock="1",
        activation="snakebeta",
        snake_logscale=True,
        feat_upsample=False,
        cond_d_vector_in_each_upsampling_layer=True,
    )
    keys = {
        "rates": "upsample_rates",
        "rate_kernels": "upsample_kernel_sizes",
        "kernels": "resblock_kernel_sizes",
        "dilations": "resblock_dilation_sizes",
        "width": "upsample_initial_channel",
    }
    values: dict[str, Any] = {name: get(key) for name, key in keys.items()}
    values |= {"tanh": get("use_tanh_at_final", True), "last_bias": get("use_bias_at_final", True)}
    sizes = bigvgan.VocoderSizes(inputs=inputs, speaker=speaker, **values)
    model = file.build(
        lambda: bigvgan.BigVGAN(sizes), "", runtime.device, audio_dtype(runtime), bigvgan.NAMES, copy=True
    )
    if not has_kernels(runtime):
        return model
    if runtime.device.type != "cpu":
        return gpu_audio.vocoder(model, runtime)
    chosen = cpu_audio.vocoder(model, runtime)
    del model  # the int16 kernels keep none of its weights
    heap.release_freed_memory()
    return chosen


def flow_solver(sizes: flow.FlowSizes, file: Checkpoint, runtime: Runtime) -> Solver:
    file = file.again()  # kernels that keep their own copy of the weights can then let its pages go
    model = file.build(lambda: flow.Flow(sizes), "cfm.estimator.", runtime.device, audio_dtype(runtime), flow.NAMES)
    if not runtime.accel:
        return Solver(model, graphs=False)
    if runtime.device.type == "cpu":
        return cpu_audio.flow_solver(model, runtime)
    return gpu_audio.flow_solver(model, runtime)


def has_kernels(runtime: Runtime) -> bool:
    return runtime.accel and runtime.backend != "torch"
