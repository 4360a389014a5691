"""gelu-cat's peers."""

import torch
import torch.nn.functional as F
from timing import Timers, floor, over, randn, sets_for


def gelu_cat(attention: torch.Tensor, mlp: torch.Tensor) -> torch.Tensor:
    return torch.cat([attention, F.gelu(mlp, approximate="tanh")], -1)


def geluCat(nbytes: int, every_peer: bool, tokens: int, inPlace: bool = False) -> Timers:
    sets = [(randn(tokens, 3072), randn(tokens, 12288)) for _ in range(sets_for(nbytes))]
    timers = {"floor": floor(nbytes), "eager": over(sets, gelu_cat)}
    if every_peer:
        timers["torch.compile"] = over(sets, torch.compile(gelu_cat, dynamic=False))
    return timers
