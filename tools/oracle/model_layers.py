"""The layers that @warpfuse/layers is checked against. Run it to write that package's small cases."""

import copy
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers import DeepseekV3Config, Qwen3_5TextConfig, Qwen3NextConfig
from transformers.models.deepseek_v3.modeling_deepseek_v3 import DeepseekV3Attention, DeepseekV3RotaryEmbedding
from transformers.models.qwen3_5.modeling_qwen3_5 import Qwen3_5GatedDeltaNet
from transformers.models.qwen3_next.modeling_qwen3_next import Qwen3NextGatedDeltaNet

DEEPSEEK_YARN = dict(type="yarn", factor=40, original_max_position_embeddings=4096, beta_fast=32, beta_slow=1)
DEEPSEEK_YARN = DEEPSEEK_YARN | dict(mscale=1.0, mscale_all_dim=1.0)


@dataclass
class Layer:
    module: nn.Module
    inputs: dict[str, Tensor]
    call: Callable[..., Tensor]
    metadata: dict[str, str] = field(default_factory=dict)


class FluxSingleBlock(nn.Module):
    """With the names of diffusers."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.norm = nn.ModuleDict({"linear": nn.Linear(width, 3 * width)})
        projections = {f"to_{name}": nn.Linear(width, width) for name in "qkv"}
        self.attn = nn.ModuleDict({**projections, **{f"norm_{name}": nn.RMSNorm(128, eps=1e-6) for name in "qk"}})
        self.proj_mlp = nn.Linear(width, hidden)
        self.proj_out = nn.Linear(width + hidden, width)

    def forward(self, x: Tensor, condition: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        def turn(heads: Tensor) -> Tensor:
            pairs = torch.view_as_complex(heads.float().unflatten(-1, (-1, 2))) * torch.complex(cos, sin)[:, None]
            return torch.view_as_real(pairs).flatten(-2).to(heads.dtype)

        shift, scale, gate = self.norm.linear(F.silu(condition))[:, None].chunk(3, -1)
        y = F.layer_norm(x, x.shape[-1:], eps=1e-6) * (1 + scale) + shift
        q, k, v = (self.attn[f"to_{name}"](y).unflatten(-1, (-1, 128)) for name in "qkv")
        heads = (it.transpose(1, 2) for it in (turn(self.attn.norm_q(q)), turn(self.attn.norm_k(k)), v))
        attention = F.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        return x + gate * self.proj_out(torch.cat([attention, F.gelu(self.proj_mlp(y), approximate="tanh")], -1))


def angles(tokens: int, size: int) -> dict[str, Tensor]:
    table = torch.arange(tokens).double()[:, None] * 10000 ** (-torch.arange(0, size, 2).double() / size)
    return {"cos": table.cos().float(), "sin": table.sin().float()}


def normal(*shape: int) -> Tensor:
    return torch.randn(shape).bfloat16()


def flux(tokens: int, width: int = 3072, hidden: int = 12288, batch: int = 1) -> Layer:
    inputs = {"x": normal(batch, tokens, width), "condition": normal(batch, width), **angles(tokens, 128)}
    return Layer(FluxSingleBlock(width, hidden), inputs, lambda module, **rest: module(**rest))


def gdn(tokens: int, width: int = 5120, key_heads: int = 4, heads: int = 12, size: int = 128) -> Layer:
    config = Qwen3_5TextConfig(
        hidden_size=width,
        linear_num_key_heads=key_heads,
        linear_num_value_heads=heads,
        linear_key_head_dim=size,
        linear_value_head_dim=size,
    )
    return Layer(Qwen3_5GatedDeltaNet(config, 0), {"x": normal(tokens, width)}, lambda module, x: module(x[None])[0])


def qwen3_next() -> Layer:
    """With a bias for the convolution, which transformers applies though no config asks for one."""
    heads = dict(linear_num_key_heads=4, linear_num_value_heads=8, linear_key_head_dim=32, linear_value_head_dim=16)
    mixer = Qwen3NextGatedDeltaNet(Qwen3NextConfig(hidden_size=64, **heads), 0)
    mixer.conv1d.bias = nn.Parameter(torch.empty(mixer.conv_dim))
    return Layer(mixer, {"x": normal(21, 64)}, lambda module, x: module(x[None])[0])


def mla_with_yarn() -> Layer:
    """At positions far enough apart for the stretched pairs to matter."""
    positions = torch.arange(12) * 997
    sizes = dict(hidden_size=32, num_attention_heads=2, num_key_value_heads=2, q_lora_rank=None, kv_lora_rank=32)
    scaling = DEEPSEEK_YARN | dict(mscale=1.5)
    config = DeepseekV3Config(
        **sizes, rope_scaling=dict(scaling), max_position_embeddings=163840, attn_implementation="sdpa"
    )

    def call(module: nn.Module, x: Tensor) -> Tensor:
        return module(x, DeepseekV3RotaryEmbedding(config)(x, positions[None]), None)[0]

    notes = {"ropeScaling": json.dumps(scaling), "positions": json.dumps(positions.tolist())}
    return Layer(DeepseekV3Attention(config, 0), {"x": normal(1, 12, 32)}, call, notes)


def mla(
    tokens: int, width: int = 7168, heads: int = 128, ranks: tuple[int, int] = (1536, 512), batch: int = 1
) -> Layer:
    def call(module: nn.Module, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        return module(x, [it.repeat(1, 2)[None].to(x.dtype) for it in (cos, sin)], None)[0]

    config = DeepseekV3Config(
        hidden_size=width,
        num_attention_heads=heads,
        num_key_value_heads=heads,
        q_lora_rank=ranks[0],
        kv_lora_rank=ranks[1],
        attn_implementation="sdpa",
    )
    return Layer(DeepseekV3Attention(config, 0), {"x": normal(batch, tokens, width), **angles(tokens, 64)}, call)


@torch.no_grad()
def seed_weights(layer: Layer) -> Layer:
    """BF16 weights that keep activations near unit size, with norms that differ from 1 and slow decays."""
    for name, weight in layer.module.named_parameters():
        if weight.dim() > 1:
            weight.normal_(std=weight.shape[-1] ** -0.5)
        else:
            weight.normal_(mean=-2 if name == "A_log" else 1 if name.endswith("weight") else 0, std=0.2)
    layer.module.bfloat16().eval()
    return layer


@torch.no_grad()
def write(layer: Layer, path: str | Path) -> dict[str, float]:
    """Saves the weights under "layer.", the inputs, and the FP32 layer's result. Gives PyTorch's own BF16 error."""
    want = layer.call(copy.deepcopy(layer.module).float(), **{name: it.float() for name, it in layer.inputs.items()})
    error = float((layer.call(layer.module, **layer.inputs) - want).norm() / want.norm())
    weights = {f"layer.{name}": weight for name, weight in layer.module.state_dict().items()}
    save_file(
        {**weights, **layer.inputs, "want": want.contiguous()}, path, {"torchError": str(error), **layer.metadata}
    )
    return {"torchError": error}


if __name__ == "__main__":
    torch.manual_seed(0)
    folder = Path(__file__).parents[2] / "packages/layers/test/cases"
    small = {"flux": flux(9, 128, 64, batch=2), "gdn": gdn(21, 64, 4, 8, 16), "mla": mla(12, 64, 4, (48, 32), batch=2)}
    for name, layer in small.items():
        print(name, write(seed_weights(layer), folder / f"{name}.safetensors"))
    for name, make in {"qwen3-next": qwen3_next, "mla-yarn": mla_with_yarn}.items():
        print(name, write(seed_weights(make()), folder / f"{name}.safetensors"))
