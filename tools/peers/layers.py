"""The layers' peers: PyTorch with cuDNN attention, under its own CUDA graph and sustained load."""

import copy
import sys
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from timing import sustained_us
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

sys.path.append(str(Path(__file__).parents[1] / "oracle"))
import model_layers  # noqa: E402

TOKENS = {"flux": 9233, "gdn": 256, "mla": 4096}


@cache
def real_layer(name: str) -> model_layers.Layer:
    torch.manual_seed(0)
    with torch.device("cuda"):
        return model_layers.seed_weights(getattr(model_layers, name)(TOKENS[name]))


def write_at_real_size(name: str, path: str) -> dict[str, float]:
    return model_layers.write(real_layer(name), path)


def fp8_rows(x: Tensor) -> tuple[Tensor, Tensor]:
    scale = x.abs().amax(-1, keepdim=True).float().clamp(min=1e-12) / 448
    return (x.float() / scale).to(torch.float8_e4m3fn), scale


def project(x: Tensor, weight: tuple[Tensor, ...], bias: Tensor) -> Tensor:
    if len(weight) == 1:
        return F.linear(x, weight[0], bias)
    codes, scale = fp8_rows(x)
    return torch._scaled_mm(codes, weight[0].t(), scale, weight[1].t(), bias, out_dtype=x.dtype, use_fast_accum=True)


def flux_weights(block: nn.Module, is_fp8: bool) -> list[object]:
    """Copies, with the four projections of one input joined."""
    first = [block.attn.to_q, block.attn.to_k, block.attn.to_v, block.proj_mlp]
    joined = [
        [torch.cat([getattr(it, part) for it in layers]) for part in ("weight", "bias")]
        for layers in (first, [block.proj_out])
    ]
    small = [block.norm.linear.weight, block.norm.linear.bias, block.attn.norm_q.weight, block.attn.norm_k.weight]
    return [
        *[(fp8_rows(weight) if is_fp8 else (weight,), bias) for weight, bias in joined],
        *[it.clone() for it in small],
    ]


@torch.compile(dynamic=False, fullgraph=True)
def flux_block(weights: list[Any], x: Tensor, condition: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """model_layers.FluxSingleBlock for one image, in real arithmetic, which the compiler can fuse."""
    first, last, modulation, modulation_bias, q_norm, k_norm = weights

    def turn(heads: Tensor, weight: Tensor) -> Tensor:
        even, odd = F.rms_norm(heads.float(), [128], weight.float(), 1e-6).unflatten(-1, (-1, 2)).unbind(-1)
        c, s = cos[:, None], sin[:, None]
        return torch.stack([even * c - odd * s, odd * c + even * s], -1).flatten(-2).to(heads.dtype)

    width = x.shape[-1]
    shift, scale, gate = F.linear(F.silu(condition), modulation, modulation_bias).chunk(3, -1)
    projected = project(F.layer_norm(x[0], [width], eps=1e-6) * (1 + scale) + shift, *first)
    q, k, v = projected[:, : 3 * width].unflatten(-1, (3, -1, 128)).unbind(1)
    heads = (it[None].transpose(1, 2) for it in (turn(q, q_norm), turn(k, k_norm), v))
    attention = F.scaled_dot_product_attention(*heads)[0].transpose(0, 1).flatten(1)
    return x + gate * project(torch.cat([attention, F.gelu(projected[:, 3 * width :], approximate="tanh")], -1), *last)


@torch.no_grad()
def time_at_real_size(name: str, layers: int, quantize: bool) -> dict[str, float]:
    """Microseconds for each layer of a stack in which every layer has weights of its own, by the peer's name."""
    layer = real_layer(name)
    if name == "flux":
        peer = "torch.compile, FP8" if quantize else "torch.compile"
        calls = [partial(flux_block, flux_weights(layer.module, quantize)) for _ in range(layers)]
    else:
        peer = "uncompiled PyTorch, BF16"
        calls = [partial(layer.call, copy.deepcopy(layer.module)) for _ in range(layers)]

    def stack() -> Tensor:
        x = layer.inputs["x"]
        for call in calls:
            x = call(**{**layer.inputs, "x": x})
        return x

    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        got, want = calls[0](**layer.inputs), layer.call(layer.module, **layer.inputs)
        assert (got - want).norm() < 0.05 * want.norm(), f"{peer} gave a wrong result"
        return {peer: sustained_us([stack], 1) / layers}
