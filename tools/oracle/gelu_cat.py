"""gelu-cat. The contract is PyTorch's eager result on CUDA, bit for bit."""

from pathlib import Path

import torch
from safetensors.torch import load_file

TABLES = Path(__file__).parent / "gelu-tanh-h100.safetensors"


def geluCat(attention: torch.Tensor, mlp: torch.Tensor) -> dict[str, torch.Tensor]:
    if mlp.is_cuda:
        activated = torch.nn.functional.gelu(mlp, approximate="tanh")
    else:  # PyTorch's CPU kernel rounds differently, so look up what its CUDA kernel gave.
        table = load_file(TABLES)[str(mlp.dtype).removeprefix("torch.")]
        activated = table[mlp.view(torch.int16).long() & 0xFFFF]
    return {"out": torch.cat([attention, activated], -1)}
