"""The meaning of @warpfuse/moe's operations, in FP64 and with no rounding on the way."""

import torch
from torch import Tensor


def moeRoute(logits: Tensor, topK: int, sharedGate: Tensor | None = None, normalize: bool = True) -> dict[str, Tensor]:
    ids = logits.double().sort(dim=1, descending=True, stable=True).indices[:, :topK]
    weights = logits.double().softmax(1).gather(1, ids)
    if normalize:
        weights /= weights.sum(1, keepdim=True)
    if sharedGate is not None:
        ids = torch.cat([ids, torch.full_like(ids[:, :1], logits.shape[1])], 1)
        weights = torch.cat([weights, sharedGate.double().sigmoid()[:, None]], 1)
    return {"ids": ids.int(), "weights": weights.float()}


def dequantized(codes: Tensor, scales: Tensor | None, expert: int) -> Tensor:
    values = codes[expert].double()
    if scales is None:
        return values
    factors = scales[expert].double()
    if len(factors) != len(values):
        factors = factors.repeat_interleave(128, 0)[: len(values)].repeat_interleave(128, 1)
    return values * factors


def moeExperts(
    x: Tensor,
    ids: Tensor,
    weights: Tensor,
    gateUp: Tensor,
    down: Tensor,
    gateUpScale: Tensor | None = None,
    downScale: Tensor | None = None,
    shared: Tensor | None = None,
) -> dict[str, Tensor]:
    out = torch.zeros_like(x, dtype=torch.float64)
    for expert in ids[ids >= 0].unique().tolist():
        tokens, choices = torch.where(ids == expert)
        if shared is not None and expert == len(gateUp):
            y = shared[tokens].double()
        else:
            gate, up = (x[tokens].double() @ dequantized(gateUp, gateUpScale, expert).T).chunk(2, 1)
            y = (torch.nn.functional.silu(gate) * up) @ dequantized(down, downScale, expert).T
        out.index_add_(0, tokens, weights[tokens, choices, None].double() * y)
    return {"out": out.float()}
