"""A GPT-2-shaped model as data: its weights and its quirks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor

from ttsaccel.errors import InputError
from ttsaccel.kernels.weights import Layer, Linear, Norm


@dataclass(frozen=True, kw_only=True)
class Decoder:
    """Pre-norm layers with tanh GELU, learned positions, final norms and a head.

    With `position_offset=None`, positions count through the prompt and on, as in GPT-2. With an
    integer, an embedding prompt has its positions added already and ends in the start token, at
    position 0; new token k (from 1) then takes position k + position_offset.

    Beam search ends when its finished hypotheses beat all of a step's `beam_bound`: its "candidates",
    as in IndexTTS, or only its "live" beams, as in transformers 5.

    With `shared=True` the engine reads these tensors in place wherever their device, type and layout
    suit its kernels, and they must not change while it lives. Otherwise it keeps copies.
    """

    layers: Sequence[Layer]
    heads: int
    final_norms: Sequence[Norm]
    head: Linear
    tokens: Tensor  # [vocab, width]
    positions: Tensor  # [positions, width]
    context: int  # the longest prompt and output together
    stop_id: int | Sequence[int] | None = None
    position_offset: int | None = None
    penalised_ids: Sequence[int] = ()  # count as already seen, as a prompt's own ids do
    beam_bound: Literal["candidates", "live"] = "candidates"
    shared: bool = False

    @classmethod
    def from_transformers(cls, model: Any) -> "Decoder":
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
            if (value := getattr(config, name, values[0])) not in values:
                raise InputError(f"The engine cannot run a model with {name}={value!r}.")
        state, eps = model.transformer.state_dict(), model.config.layer_norm_epsilon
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
    return Norm(state[f"{name}.weight"], state[f"{name}.bias"], eps)


def gpt2_layers(state: Mapping[str, Tensor], prefix: str, count: int, eps: float = 1e-5) -> list[Layer]:
    """From GPT-2's names. Its matrices are stored input-first."""

    def layer(at: str) -> Layer:
        qkv, project, up, down = (
            Linear(state[f"{at}.{name}.weight"].T, state[f"{at}.{name}.bias"])
            for name in ("attn.c_attn", "attn.c_proj", "mlp.c_fc", "mlp.c_proj")
        )
        first, second = (read_norm(state, f"{at}.{name}", eps) for name in ("ln_1", "ln_2"))
        return Layer(first, qkv, project, second, up, down)

    return [layer(f"{prefix}.{index}") for index in range(count)]
