"""Recognises other packages' GPTs by their parts, and reads them as a `Decoder`."""

from typing import Any

from torch import Tensor, nn

from ttsaccel.accel import Decoder
from ttsaccel.accel.decoder import gpt2_layers
from ttsaccel.errors import InputError
from ttsaccel.kernels.weights import Linear, Norm

# Outermost first, the attributes that lead from a pipeline to the module that generates.
HOLDERS = ("synthesizer", "tts_model", "autoregressive", "gpt", "gpt_inference", "inference_model")
PREFIX_SETTERS = {"store_mel_emb": "cached_mel_emb", "store_prefix_emb": "cached_prefix_emb"}
# The class of each module in a GPT-2 block.
BLOCK = {
    "ln_1": "LayerNorm",
    "ln_2": "LayerNorm",
    "attn.c_attn": "Conv1D",
    "attn.c_proj": "Conv1D",
    "mlp.c_fc": "Conv1D",
    "mlp.c_proj": "Conv1D",
}
# The values of each config field that the engine implements.
SETTINGS = {
    "model_type": ("gpt2",),
    "activation_function": ("gelu_new", "gelu_pytorch_tanh", "gelu_fast"),
    "scale_attn_weights": (True,),
    "scale_attn_by_inverse_layer_idx": (False,),
    "add_cross_attention": (False,),
}
CONDITIONING = 256  # room for the voice's vectors, which these models leave out of n_positions


def refusal(model: Any, reason: str) -> InputError:
    return InputError(f"Cannot accelerate {type(model).__name__}: {reason}.")


def locate(model: Any) -> tuple[Any, Any]:
    """Find the module that generates.

    Args:
        model: A pipeline, a model, or that module itself.

    Returns:
        The object that holds the module (None if `model` is the module), and the module.

    Raises:
        InputError: There is no such module, or it is not set up for inference yet.
    """
    owner = None
    gpt = model
    for _ in HOLDERS:  # each pass goes one level deeper
        present = [name for name in HOLDERS if getattr(gpt, name, None) is not None]
        if not present:
            break
        owner = gpt
        gpt = getattr(owner, present[-1])  # the innermost: UnifiedVoice also has a `gpt`, which is only the layers
    if hasattr(gpt, "_orig_mod"):  # torch.compile's wrapper passes `generate` on to this
        gpt = gpt._orig_mod  # noqa: SLF001  torch has no public name for it
    if isinstance(gpt, nn.Module) and all(hasattr(gpt, name) for name in ("generate", "transformer", "lm_head")):
        return owner, gpt
    for setup in ("post_init_gpt2_config", "init_gpt_for_inference"):
        if hasattr(owner, setup):
            raise refusal(model, f"its GPT is not set up for inference; call {type(owner).__name__}.{setup}() first")
    raise refusal(
        model,
        f"no module with generate, transformer and lm_head is there, or under {', '.join(HOLDERS)}. "
        "Expected IndexTTS's, XTTS's or Tortoise's own model, or a GPT2LMHeadModel",
    )


def prefix_name(gpt: Any) -> str | None:
    """Where a speech GPT keeps the vectors of its voice and text. None for a text model."""
    for setter, name in PREFIX_SETTERS.items():
        if hasattr(gpt, setter):
            return name
    return None


def part(gpt: Any, path: str, kind: str) -> Any:
    """Return the submodule at `path`, of exactly the class `kind`: a subclass may be quantised, or carry an adapter."""
    try:
        module = gpt.get_submodule(path)
    except AttributeError:
        raise refusal(gpt, f"it has no module {path}") from None
    if type(module).__name__ != kind:
        found = f"{type(module).__module__}.{type(module).__name__}"
        raise refusal(gpt, f"{path} is a {found}, not a plain {kind}")
    if any(weight.is_meta for weight in module.parameters()):
        raise refusal(gpt, f"the weights of {path} are not loaded, or are offloaded")
    return module


def speech_tables(gpt: Any) -> tuple[nn.Embedding, nn.Embedding]:
    """Return the embeddings of codes and of their positions. IndexTTS and Tortoise name the second after text."""
    positions = "text_pos_embedding" if hasattr(gpt, "text_pos_embedding") else "pos_embedding"
    return part(gpt, "embeddings", "Embedding"), part(gpt, f"{positions}.emb", "Embedding")


def read_decoder(gpt: Any) -> Decoder:
    """Describe a GPT to the engine.

    Args:
        gpt: The module that `locate` found.

    Returns:
        Views of its live weights. A speech GPT's position offset is still to be measured, by `trial.run`.

    Raises:
        InputError: It is not a plain GPT-2 with its weights loaded on one device.
    """
    config: Any = getattr(gpt.transformer, "config", None)
    for name, values in SETTINGS.items():
        value = getattr(config, name, None)
        if value not in values:
            raise refusal(gpt, f"its {name} is {value!r}, not {values[0]!r}")
    depth = len(part(gpt, "transformer.h", "ModuleList"))
    for index in range(depth):
        for name, kind in BLOCK.items():
            part(gpt, f"transformer.h.{index}.{name}", kind)
    norms = [part(gpt, "transformer.ln_f", "LayerNorm")]
    if prefix_name(gpt):
        tokens, positions = speech_tables(gpt)
        norms.append(part(gpt, "lm_head.0", "LayerNorm"))
        head = part(gpt, "lm_head.1", "Linear")
        context = config.n_positions + CONDITIONING
    else:
        tokens = part(gpt, "transformer.wte", "Embedding")
        positions = part(gpt, "transformer.wpe", "Embedding")
        head = part(gpt, "lm_head", "Linear")
        context = len(positions.weight)
    devices = {str(weight.device) for weight in gpt.parameters()}
    if len(devices) > 1:
        raise refusal(gpt, f"its weights are spread over {' and '.join(sorted(devices))}")
    bias: Tensor = head.weight.new_zeros(len(head.weight)) if head.bias is None else head.bias
    # IndexTTS keeps a copy of an older beam search, which ends later.
    standard_beam_search = type(gpt).generate.__module__.startswith("transformers.")
    return Decoder(
        layers=gpt2_layers(gpt.transformer.state_dict(), "h", depth, config.layer_norm_epsilon),
        heads=config.n_head,
        final_norms=[Norm(norm.weight.detach(), norm.bias.detach(), norm.eps) for norm in norms],
        head=Linear(head.weight.detach(), bias.detach()),
        tokens=tokens.weight.detach(),
        positions=positions.weight.detach(),
        context=context,
        beam_bound="live" if standard_beam_search else "candidates",
        shared=True,
    )
