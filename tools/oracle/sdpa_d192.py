"""sdpa-d192, in float64."""

import torch
from torch import Tensor


def _widen(x: Tensor, scale: Tensor | None, block_axis: int) -> Tensor:
    if scale is None:
        return x.double()
    if scale.dtype != torch.float8_e8m0fnu:
        return x.double() * scale.double()
    exponents = scale.view(torch.uint8).double()
    factors = torch.where(exponents == 255, torch.nan, 2.0 ** (exponents - 127))
    return x.double() * factors.repeat_interleave(32, block_axis).narrow(block_axis, 0, x.shape[block_axis])


def _attend(
    q: Tensor, k: Tensor, v: Tensor, sinks: Tensor | None, scale: float, left: int | None, right: int | None, align: str
) -> tuple[Tensor, Tensor]:
    """One sequence: q [Lq, Hq, D], k [Lk, Hkv, D], v [Lk, Hkv, Dv] -> out [Lq, Hq, Dv], lse [Hq, Lq]."""
    k, v = (t.repeat_interleave(q.shape[1] // t.shape[1], 1) for t in (k, v))
    scores = torch.einsum("ihd,jhd->hij", q, k) * scale
    diagonal = torch.arange(len(q), device=q.device)[:, None] + (len(k) - len(q) if align == "bottom-right" else 0)
    ahead = torch.arange(len(k), device=q.device) - diagonal
    if left is not None:
        scores = scores.masked_fill(ahead < -left, -torch.inf)
    if right is not None:
        scores = scores.masked_fill(ahead > right, -torch.inf)
    lse = scores.logsumexp(-1)
    if sinks is not None:
        lse = torch.logaddexp(lse, sinks.double()[:, None])
    weights = torch.where(scores == -torch.inf, 0, (scores - lse[..., None]).exp())
    return torch.einsum("hij,jhd->ihd", weights, v), lse


def sdpa(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    kRope: Tensor | None = None,
    sinks: Tensor | None = None,
    seqlensQ: Tensor | None = None,
    seqlensKv: Tensor | None = None,
    cuSeqlensQ: Tensor | None = None,
    cuSeqlensKv: Tensor | None = None,
    qScale: Tensor | None = None,
    kScale: Tensor | None = None,
    vScale: Tensor | None = None,
    causal: bool = False,
    window: dict[str, int] | None = None,
    align: str = "top-left",
    scale: float | None = None,
    config: dict[str, object] | None = None,
) -> dict[str, Tensor]:
    q, k, v = _widen(q, qScale, -1), _widen(k, kScale, -1), _widen(v, vScale, -3)
    if kRope is not None:
        k = torch.cat([k, _widen(kRope, kScale, -1).expand(*k.shape[:-1], -1)], -1)
    window = window or {}
    rule = (
        sinks,
        q.shape[-1] ** -0.5 if scale is None else scale,
        window.get("left"),
        0 if causal else window.get("right"),
        align,
    )
    out = q.new_zeros(*q.shape[:-1], v.shape[-1])
    lse = q.new_full((*q.shape[:-3], q.shape[-2], q.shape[-3]), -torch.inf)
    if cuSeqlensQ is not None:
        rows, keys = cuSeqlensQ.tolist(), (cuSeqlensQ if cuSeqlensKv is None else cuSeqlensKv).tolist()
        for n in range(len(rows) - 1):
            i, j = slice(rows[n], rows[n + 1]), slice(keys[n], keys[n + 1])
            out[i], lse[:, i] = _attend(q[i], k[j], v[j], *rule)
    else:
        for n in range(len(q)):
            i, j = (slice(None if lengths is None else max(int(lengths[n]), 0)) for lengths in (seqlensQ, seqlensKv))
            out[n, i], lse[n, :, i] = _attend(q[n, i], k[n, j], v[n, j], *rule)
    return {"out": out.float(), "lse": lse.float()}


def mergeAttention(out: Tensor, lse: Tensor, otherOut: Tensor, otherLse: Tensor) -> dict[str, Tensor]:
    total = torch.logaddexp(lse.double(), otherLse.double())
    first, second = (torch.where(part == -torch.inf, 0, (part - total).exp()).mT[..., None] for part in (lse, otherLse))
    return {"out": (first * out.double() + second * otherOut.double()).float(), "lse": total.float()}
