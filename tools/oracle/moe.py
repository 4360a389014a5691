"""The meaning of @warpfuse/moe's operations, in FP64, with no rounding on the way but where that is said."""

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


def moeNormRoute(
    x: Tensor,
    norm: Tensor,
    router: Tensor,
    topK: int,
    residual: Tensor | None = None,
    normalize: bool = True,
    hasShared: bool = False,
    eps: float = 1e-6,
    weightOffset: int = 0,
) -> dict[str, Tensor]:
    """The sum and the normed rows are results, and so are rounded before they are used."""
    sums = {} if residual is None else {"sum": x + residual}
    rows = sums.get("sum", x).double()
    data = (rows * (rows.square().mean(1, keepdim=True) + eps).rsqrt() * (weightOffset + norm.double())).bfloat16()
    logits = data.double() @ router.double().T
    routed, shared = (logits[:, :-1], logits[:, -1]) if hasShared else (logits, None)
    return {"data": data, **sums, **moeRoute(routed, topK, shared, normalize)}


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


def through_fp8(rows: Tensor) -> Tensor:
    runs = rows.float().unflatten(1, (-1, 128))
    factors = torch.full_like(runs, 448) / runs.abs().amax(2, keepdim=True)
    return ((runs * factors).to(torch.float8_e4m3fn).double() / factors).flatten(1)


def moeExperts(
    x: Tensor, ids: Tensor, weights: Tensor, shared: Tensor | None = None, *, in_fp8: bool = False, **experts: Tensor
) -> dict[str, Tensor]:
    """`experts` are gateUp and down, with their scales and zeros. `in_fp8` rounds both products' inputs to FP8."""
    operand = through_fp8 if in_fp8 else Tensor.double
    out = torch.zeros_like(x, dtype=torch.float64)
    for expert in ids[ids >= 0].unique().tolist():
        tokens, choices = torch.where(ids == expert)
        if shared is not None and expert == len(experts["gateUp"]):
            y = shared[tokens].double()
        else:
            gate, up = (operand(x[tokens]) @ weight_of(experts, "gateUp", expert).T).chunk(2, 1)
            y = operand(torch.nn.functional.silu(gate) * up) @ weight_of(experts, "down", expert).T
        out.index_add_(0, tokens, weights[tokens, choices, None].double() * y)
    return {"out": out.float()}
