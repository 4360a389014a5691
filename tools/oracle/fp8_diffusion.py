"""diffusers' Flux transformer with FP8 products as Warpfuse has them, and how far BF16's rounding moves its result."""

import copy
import re
from collections.abc import Callable

import torch
from torch import Tensor, nn

LARGEST = 448
DITHERED_RUNS = 8
# Blocks' layers that read tokens. Modulation, the embedders and the final layer always have float inputs.
ON_TOKENS = re.compile(r"transformer_blocks\.\d+\.(?!norm)")


def rounded(x: Tensor, largest: Tensor | float) -> Tensor:
    """To FP8 and back, with a scale that takes `largest` to the format's largest value."""
    scale = largest / LARGEST
    return (x / scale).clamp(-LARGEST, LARGEST).to(torch.float8_e4m3fn).float() * scale


def rounded_by_row(x: Tensor) -> Tensor:
    return rounded(x, x.abs().amax(-1, keepdim=True))


def layers_on_tokens(model: nn.Module) -> list[nn.Module]:
    return [it for name, it in model.named_modules() if isinstance(it, nn.Linear) and ON_TOKENS.search(name)]


def on_load(model: nn.Module) -> None:
    """`quantize: "fp8"`."""
    for layer in layers_on_tokens(model):
        layer.weight.copy_(rounded_by_row(layer.weight))


def plain_file(model: nn.Module) -> None:
    """A single file whose every tensor is cast. Its activations stay floats."""
    for weight in model.parameters():
        weight.copy_(rounded(weight, LARGEST))


def scaled_file(model: nn.Module) -> None:
    """A single file with a scale for each matrix of the blocks. Q, K, V and a single block's MLP are one."""
    fused: dict[str, list[Tensor]] = {}
    for name, weight in model.named_parameters():
        if weight.ndim == 2 and "_blocks." in name:
            key = re.sub(r"add_[qkv]_proj", "text_qkv", re.sub(r"attn\.to_[qkv]|proj_mlp", "qkv", name))
            fused.setdefault(key, []).append(weight)
    for weights in fused.values():
        largest = torch.cat(weights).abs().max()
        for weight in weights:
            weight.copy_(rounded(weight, largest))


def dithered(x: Tensor | tuple[Tensor, ...]) -> Tensor | tuple[Tensor, ...]:
    """Adds an error as rounding to BF16 would: uniform within half a unit in the last of 8 bits."""
    if isinstance(x, tuple):
        return tuple(dithered(it) for it in x)
    return x + (torch.rand_like(x) - 0.5) * 2.0 ** (torch.frexp(x).exponent - 8)


def in_fp8(model: nn.Module, store: Callable[[nn.Module], None], dither: bool) -> nn.Module:
    model = copy.deepcopy(model)
    store(model)
    if dither:
        for module in model.modules():
            if isinstance(module, nn.Linear):
                module.register_forward_pre_hook(lambda _, inputs: dithered(inputs))
        layers = [it for it in model.modules() if isinstance(it, nn.Linear | nn.RMSNorm)]
        for module in [*layers, *model.transformer_blocks, *model.single_transformer_blocks]:
            module.register_forward_hook(lambda _, __, result: dithered(result))
    for layer in [] if store is plain_file else layers_on_tokens(model):
        layer.register_forward_pre_hook(lambda _, inputs: (rounded_by_row(inputs[0]),))
    return model


def latents_and_spread(
    model: nn.Module, store: Callable[[nn.Module], None], denoise: Callable[[nn.Module], Tensor]
) -> tuple[Tensor, Tensor]:
    """The last latents, and each token's RMS distance from them over runs that differ only by BF16-sized errors.

    Where activations are quantised, such an error moves some to the next code, so the spread is well above BF16's own.
    """
    latents = denoise(in_fp8(model, store, dither=False))
    others = torch.cat([denoise(in_fp8(model, store, dither=True)) for _ in range(DITHERED_RUNS)])
    return latents, (others - latents).square().sum(-1).mean(0).sqrt()
