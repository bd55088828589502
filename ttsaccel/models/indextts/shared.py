"""Loading the parts that the versions have in common."""

import torch
from torch import nn

from ttsaccel.errors import MissingError
from ttsaccel.models.checkpoint import Checkpoint
from ttsaccel.models.gpt import Runtime, Sizes
from ttsaccel.models.indextts import cpu_audio, gpu_audio
from ttsaccel.models.indextts.config import Config, dotted
from ttsaccel.models.indextts.nets import bigvgan, conditioning, flow
from ttsaccel.models.indextts.nets.solver import Solver
from ttsaccel.util import heap


def gpt_sizes(config: Config, file: Checkpoint | None, prefix: int, position_offset: int) -> Sizes:
    """Read the GPT's dimensions.

    Args:
        config: The model's config.
        file: The GPT's weights, to check that the config is theirs, or None.
        prefix: How many conditioning vectors come before the text.
        position_offset: How many positions decoding skips after the start token.

    Raises:
        MissingError: A size is absent or unsupported, or does not fit the weights.
    """
    sizes = Sizes(
        layers=config.size("gpt.layers"),
        width=config.size("gpt.model_dim"),
        heads=config.size("gpt.heads"),
        text_ids=config.size("gpt.number_text_tokens") + 1,
        text_positions=config.size("gpt.max_text_tokens") + 2,
        codes=config.size("gpt.number_mel_codes"),
        code_positions=config.size("gpt.max_mel_tokens") + 3,
        conditioning=prefix,
        position_offset=position_offset,
        penalised_ids=(1,),  # upstream stands in for the prompt with this id
    )
    config.expect(
        "gpt",
        start_mel_token=sizes.codes - 2,
        stop_mel_token=sizes.codes - 1,
        start_text_token=0,
        stop_text_token=1,
        condition_type="conformer_perceiver",
    )
    if file is not None:
        has_more_layers = f"gpt.h.{sizes.layers}.ln_1.weight" in file.tensors
        if has_more_layers or sizes.width % sizes.heads:
            raise MissingError(
                f"{file.path} does not have the {sizes.layers} layers of {sizes.heads} heads that "
                f"{config.path} says. Use its own config."
            )
    return sizes


def clip_encoder(
    config: Config, file: Checkpoint, runtime: Runtime, kind: str, features: int, count: int, width: int
) -> nn.Sequential:
    """Load a conformer and a perceiver, which turn [1, frames, features] into [1, count, width].

    `kind` is "" for the speaker's and "emo_" for the emotion's.
    """
    section = f"gpt.{kind}condition_module"
    config.expect(section, input_layer="conv2d2")
    conformer_width = config.size(f"{section}.output_size")
    heads = config.size(f"{section}.attention_heads")
    inner = config.size(f"{section}.linear_units")
    depth = config.size(f"{section}.num_blocks")
    expansion = config.size(f"{section}.perceiver_mult")
    conformer = file.build(
        lambda: conditioning.Conformer(features, conformer_width, heads, inner, depth),
        f"{kind}conditioning_encoder.",
        runtime.device,
        runtime.dtype,
        conditioning.CONFORMER_NAMES,
    )
    perceiver = file.build(
        lambda: conditioning.Perceiver(conformer_width, width, heads, expansion, count),
        f"{kind}perceiver_encoder.",
        runtime.device,
        runtime.dtype,
        conditioning.PERCEIVER_NAMES,
    )
    return nn.Sequential(conformer, perceiver)


def audio_dtype(runtime: Runtime) -> torch.dtype:
    """For w2v-BERT, the flow model and the vocoder. bfloat16's 8 bits of mantissa are too few for them."""
    return torch.float32 if runtime.dtype == torch.float32 else torch.float16


def vocoder(
    config: Config, section: str, file: Checkpoint, runtime: Runtime, inputs: int, speaker: int = 0
) -> bigvgan.Vocoder:
    """Load BigVGAN, on the fastest kernels that `runtime` allows. `speaker` is the size of 1.5's embedding."""
    config.expect(
        section,
        resblock="1",
        activation="snakebeta",
        snake_logscale=True,
        feat_upsample=False,
        cond_d_vector_in_each_upsampling_layer=True,
    )
    sizes = bigvgan.VocoderSizes(
        inputs=inputs,
        speaker=speaker,
        width=config.get(dotted(section, "upsample_initial_channel")),
        rates=config.get(dotted(section, "upsample_rates")),
        rate_kernels=config.get(dotted(section, "upsample_kernel_sizes")),
        kernels=config.get(dotted(section, "resblock_kernel_sizes")),
        dilations=config.get(dotted(section, "resblock_dilation_sizes")),
        tanh=config.get(dotted(section, "use_tanh_at_final"), True),
        last_bias=config.get(dotted(section, "use_bias_at_final"), True),
    )
    model = file.build(
        lambda: bigvgan.BigVGAN(sizes), "", runtime.device, audio_dtype(runtime), bigvgan.NAMES, copy=True
    )
    if gpu_audio.applies(runtime):
        return gpu_audio.vocoder(model, runtime)
    if not has_cpu_kernels(runtime):
        return model
    chosen = cpu_audio.vocoder(model, runtime)
    del model  # the int16 kernels keep none of its weights
    heap.release_freed_memory()
    return chosen


def flow_solver(sizes: flow.FlowSizes, file: Checkpoint, runtime: Runtime) -> Solver:
    """Load the flow model, on the fastest kernels that `runtime` allows."""
    file = file.again()  # kernels that keep their own copy of the weights can then let its pages go
    model = file.build(lambda: flow.Flow(sizes), "cfm.estimator.", runtime.device, audio_dtype(runtime), flow.NAMES)
    if gpu_audio.applies(runtime):
        return gpu_audio.flow_solver(model, runtime)
    if has_cpu_kernels(runtime):
        return cpu_audio.flow_solver(model, runtime)
    return Solver(model)


def has_cpu_kernels(runtime: Runtime) -> bool:
    return runtime.accel and runtime.backend != "torch" and runtime.device.type == "cpu"
