"""A GPT-2-shaped model as data: its weights and its quirks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor

from ttsaccel.errors import InputError
from ttsaccel.kernels.weights import Layer, Linear, Norm


@dataclass(frozen=True, kw_only=True)
class Decoder:
    """A GPT-2-shaped model: pre-norm layers with tanh GELU, learned positions, final norms and a head.

    Args:
        layers: The transformer's layers.
        heads: How many attention heads each has.
        final_norms: The norms before the head, in order.
        head: From a hidden state to logits.
        tokens: The token embeddings, [vocab, width].
        positions: The position embeddings, [positions, width].
        context: The longest prompt and output together.
        stop_id: The token or tokens that end a sequence.
        position_offset: With None, positions count through the prompt and on, as in GPT-2. With an integer, an
            embedding prompt has its positions added already and ends in the start token, at position 0. New
            token k (from 1) then takes position k + position_offset.
        penalised_ids: Ids that the repetition penalty counts as already seen, as it does a prompt's own.
        beam_bound: What the finished hypotheses must beat for beam search to end: all of a step's "candidates",
            as in IndexTTS, or only its "live" beams, as in transformers 5.
        shared: If True, the engine reads these tensors in place wherever their device, type and layout suit its
            kernels, and they must not change while it lives. Otherwise it keeps copies.
    """

    layers: Sequence[Layer]
    heads: int
    final_norms: Sequence[Norm]
    head: Linear
    tokens: Tensor
    positions: Tensor
    context: int
    stop_id: int | Sequence[int] | None = None
    position_offset: int | None = None
    penalised_ids: Sequence[int] = ()
    beam_bound: Literal["candidates", "live"] = "candidates"
    shared: bool = False

    @classmethod
    def from_transformers(cls, model: Any) -> "Decoder":
        """Describe a transformers GPT-2.

        Args:
            model: A `GPT2LMHeadModel`.

        Returns:
            A decoder that refers to the model's own tensors.

        Raises:
            InputError: The model is of another kind, or has a setting that the engine cannot run.
        """
        config = getattr(model, "config", None)
        if getattr(config, "model_type", None) != "gpt2" or not hasattr(model, "lm_head"):
            raise InputError(f"Expected a GPT2LMHeadModel, not {type(model).__name__}.")
        supported = {
            "activation_function": ("gelu_new", "gelu_pytorch_tanh", "gelu_fast"),
            "scale_attn_weights": (True,),
            "scale_attn_by_inverse_layer_idx": (False,),
            "add_cross_attention": (False,),
        }
        for name, values in supported.items():
            value = getattr(config, name, values[0])
            if value not in values:
                raise InputError(f"The engine cannot run a model with {name}={value!r}.")
        state = model.transformer.state_dict()
        eps = model.config.layer_norm_epsilon
        head = model.lm_head.weight.detach()
        bias = head.new_zeros(len(head)) if model.lm_head.bias is None else model.lm_head.bias.detach()
        return cls(
            layers=gpt2_layers(state, "h", model.config.n_layer, eps),
            heads=model.config.n_head,
            final_norms=[read_norm(state, "ln_f", eps)],
            head=Linear(head, bias),
            tokens=state["wte.weight"],
            positions=state["wpe.weight"],
            context=len(state["wpe.weight"]),
            stop_id=model.generation_config.eos_token_id,
            beam_bound="live",
        )


def read_norm(state: Mapping[str, Tensor], name: str, eps: float = 1e-5) -> Norm:
    """Read the layer norm called `name` from a state dict."""
    return Norm(state[f"{name}.weight"], state[f"{name}.bias"], eps)


def read_linear(state: Mapping[str, Tensor], name: str) -> Linear:
    """GPT-2 stores its matrices input-first."""
    return Linear(state[f"{name}.weight"].T, state[f"{name}.bias"])


def gpt2_layers(state: Mapping[str, Tensor], prefix: str, count: int, eps: float = 1e-5) -> list[Layer]:
    """Read transformer layers from a state dict with GPT-2's names.

    Args:
        state: The tensors by name.
        prefix: What comes before a layer's number, such as "transformer.h".
        count: How many layers there are.
        eps: The epsilon of the layer norms.

    Returns:
        The layers, first to last.
    """
    layers = []
    for index in range(count):
        name = f"{prefix}.{index}"
        layer = Layer(
            attention_norm=read_norm(state, f"{name}.ln_1", eps),
            qkv=read_linear(state, f"{name}.attn.c_attn"),
            project=read_linear(state, f"{name}.attn.c_proj"),
            mlp_norm=read_norm(state, f"{name}.ln_2", eps),
            up=read_linear(state, f"{name}.mlp.c_fc"),
            down=read_linear(state, f"{name}.mlp.c_proj"),
        )
        layers.append(layer)
    return layers
