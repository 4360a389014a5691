"""pagedAttention in FP64, for indices that need no guard."""

import torch
from torch import Tensor


def pagedAttention(
    q: Tensor,
    kCache: Tensor,
    vCache: Tensor,
    pageTable: Tensor,
    seqlensKv: Tensor,
    cuSeqlensQ: Tensor,
    kScale: Tensor | None = None,
    vScale: Tensor | None = None,
    scale: float | None = None,
    config: object = None,
) -> dict[str, Tensor]:
    if kScale is not None and vScale is not None:
        kCache = (kCache.float() * kScale[..., None]).to(q.dtype)
        vCache = (vCache.float() * vScale[..., None]).to(q.dtype)
    tokens, heads, size = q.shape
    page_size, group = kCache.shape[1], heads // kCache.shape[2]
    out = torch.zeros_like(q, dtype=torch.float64)
    lse = out.new_full((heads, tokens), -torch.inf)
    bounds = cuSeqlensQ.tolist()
    for pages, keys, first, end in zip(pageTable, seqlensKv.tolist(), bounds, bounds[1:], strict=False):
        used = pages[: -(-keys // page_size)].long()
        k, v = (cache[used].flatten(0, 1)[:keys].double() for cache in (kCache, vCache))
        hidden = torch.ones(end - first, keys, dtype=torch.bool, device=q.device).triu(keys - (end - first) + 1)
        for head in range(heads):
            scores = q[first:end, head].double() @ k[:, head // group].T * (size**-0.5 if scale is None else scale)
            scores.masked_fill_(hidden, -torch.inf)
            out[first:end, head] = scores.softmax(-1) @ v[:, head // group]
            lse[head, first:end] = scores.logsumexp(-1)
    return {"out": out, "lse": lse.float()}
