"""The meaning of @warpfuse/moe's operations, in FP64 and with no rounding on the way."""

import torch
from torch import Tensor
from w4a16_gemm import dequantize


def moeRoute(logits: Tensor, topK: int, sharedGate: Tensor | None = None, normalize: bool = True) -> dict[str, Tensor]:
    ids = logits.double().sort(dim=1, descending=True, stable=True).indices[:, :topK]
    weights = logits.double().softmax(1).gather(1, ids)
    if normalize:
        weights /= weights.sum(1, keepdim=True)
    if sharedGate is not None:
        ids = torch.cat([ids, torch.full_like(ids[:, :1], logits.shape[1])], 1)
        weights = torch.cat([weights, sharedGate.double().sigmoid()[:, None]], 1)
    return {"ids": ids.int(), "weights": weights.float()}


def weight_of(operands: dict[str, Tensor], name: str, expert: int) -> Tensor:
    own = {role.removeprefix(name): it[expert] for role, it in operands.items() if role.startswith(name)}
    if own[""].dtype == torch.uint8:
        return dequantize(own[""], own["Scale"], own.get("Zeros"), own.get("RowScale"))
    values = own[""].double()
    if "Scale" not in own:
        return values
    factors = own["Scale"].double()
    if len(factors) != len(values):
        factors = factors.repeat_interleave(128, 0)[: len(values)].repeat_interleave(128, 1)
    return values * factors


def moeExperts(
    x: Tensor, ids: Tensor, weights: Tensor, shared: Tensor | None = None, **experts: Tensor
) -> dict[str, Tensor]:
    """`experts` are gateUp and down, with their scales and zeros."""
    out = torch.zeros_like(x, dtype=torch.float64)
    for expert in ids[ids >= 0].unique().tolist():
        tokens, choices = torch.where(ids == expert)
        if shared is not None and expert == len(experts["gateUp"]):
            y = shared[tokens].double()
        else:
            gate, up = (x[tokens].double() @ weight_of(experts, "gateUp", expert).T).chunk(2, 1)
            y = (torch.nn.functional.silu(gate) * up) @ weight_of(experts, "down", expert).T
        out.index_add_(0, tokens, weights[tokens, choices, None].double() * y)
    return {"out": out.float()}
