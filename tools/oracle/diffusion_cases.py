"""What the writers of packages/diffusion/test/fixtures share."""

import json
import zlib
from pathlib import Path

import diffusers as D
import torch
from seeded_llm import normals
from torch import Tensor, nn

OUT = Path(__file__).parents[2] / "packages/diffusion/test/fixtures"


def seeded(model: nn.Module) -> nn.Module:
    """As in packages/diffusion/test/folders.ts. No norm is neutral and no bias zero, so a swapped tensor shows."""
    for name, weight in model.named_parameters():
        noise = normals(weight.numel(), zlib.crc32(name.encode())).view(weight.shape)
        std = weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.2
        if name.endswith("SelfAttention.q.weight"):  # T5 does not scale its scores.
            std /= 8
        weight.copy_((noise * std + int(weight.ndim == 1 and name.endswith("weight"))).bfloat16())
    return model.eval()


def randn(*shape: int) -> Tensor:
    return torch.randn(shape).bfloat16().float()


def config_of(model: nn.Module) -> dict[str, object]:
    return json.loads((model if isinstance(model, D.ModelMixin) else model.config).to_json_string())
