"""gdn-verify. `state` is returned as a result here; the product updates it in place."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor


def _sequences(tokens: int, batch: int, cu_seqlens: Tensor | None) -> Iterator[tuple[int, range]]:
    """Each sequence's rows. Bounds outside the tensor make it empty."""
    bounds = cu_seqlens.tolist() if cu_seqlens is not None else [n * tokens // max(batch, 1) for n in range(batch + 1)]
    return enumerate(
        range(first, end if 0 <= first and end <= tokens else first) for first, end in zip(bounds, bounds[1:])
    )


def _unit(x: Tensor) -> Tensor:
    return x / (x.square().sum(-1, keepdim=True) + 1e-6).sqrt()


def gdnVerify(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    a: Tensor,
    b: Tensor,
    aLog: Tensor,
    dtBias: Tensor,
    state: Tensor,
    slots: Tensor,
    accepted: Tensor,
    cuSeqlens: Tensor | None = None,
    scale: float | None = None,
) -> dict[str, Tensor]:
    (batch, width), group = slots.shape, v.shape[1] // q.shape[1]
    q = _unit(q.double()).repeat_interleave(group, 1) * (q.shape[-1] ** -0.5 if scale is None else scale)
    k = _unit(k.double()).repeat_interleave(group, 1)
    decay = torch.exp(-aLog.double().exp() * F.softplus(a.double() + dtBias.double(), threshold=20))
    beta = b.double().sigmoid()
    out, state = torch.zeros_like(v, dtype=torch.float32), state.clone()
    for n, tokens in _sequences(len(v), batch, cuSeqlens):
        if not (1 <= accepted[n] <= width and len(tokens) <= width and 0 <= slots[n, accepted[n] - 1] < len(state)):
            continue
        carried = state[slots[n, accepted[n] - 1]].clone()
        for step, t in enumerate(tokens):
            s = carried.double() * decay[t, :, None, None]
            update = beta[t, :, None] * (v[t].double() - torch.einsum("hkv,hk->hv", s, k[t]))
            s = s + k[t, :, :, None] * update[:, None, :]
            out[t] = torch.einsum("hkv,hk->hv", s, q[t])
            carried = s.to(state.dtype)  # Rounded between tokens, so that verify equals decode.
            if 0 <= slots[n, step] < len(state):
                state[slots[n, step]] = carried
    return {"out": out, "state": state}


def gdnPrefill(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    a: Tensor,
    b: Tensor,
    aLog: Tensor,
    dtBias: Tensor,
    state: Tensor,
    slots: Tensor,
    cuSeqlens: Tensor,
    scale: float | None = None,
) -> dict[str, Tensor]:
    """Verification of any length in which every token writes the sequence's one slot."""
    table = slots[:, None].expand(-1, max(len(v), 1))
    return gdnVerify(q, k, v, a, b, aLog, dtBias, state, table, torch.ones_like(slots), cuSeqlens, scale)


def convVerify(
    x: Tensor,
    weight: Tensor,
    state: Tensor,
    slots: Tensor,
    accepted: Tensor,
    bias: Tensor | None = None,
    cuSeqlens: Tensor | None = None,
) -> dict[str, Tensor]:
    taps = weight.shape[1]
    width = state.shape[2] - taps + 2
    out, state = torch.zeros_like(x, dtype=torch.float32), state.clone()
    for n, tokens in _sequences(len(x), len(slots), cuSeqlens):
        if not (1 <= accepted[n] <= width and 1 <= len(tokens) <= width and 0 <= slots[n] < len(state)):
            continue
        start = int(accepted[n]) - 1
        history = torch.cat([state[slots[n], :, start : start + taps - 1], x[tokens.start : tokens.stop].T], 1)
        total = (history.double().unfold(1, taps, 1) * weight.double()[:, None, :]).sum(-1).T
        out[tokens.start : tokens.stop] = F.silu(total if bias is None else total + bias.double())
        state[slots[n]] = F.pad(history[:, 1:], (0, width - len(tokens)))
    return {"out": out, "state": state}


def convPrefill(
    x: Tensor, weight: Tensor, state: Tensor, slots: Tensor, cuSeqlens: Tensor, bias: Tensor | None = None
) -> dict[str, Tensor]:
    """Decoding, one token at a time."""
    out = torch.zeros_like(x, dtype=torch.float32)
    for n, tokens in _sequences(len(x), len(slots), cuSeqlens):
        for t in tokens:
            step = convVerify(x[t : t + 1], weight, state, slots[n : n + 1], slots.new_ones(1), bias)
            out[t], state = step["out"][0], step["state"]
    return {"out": out, "state": state}


def gatedRmsNorm(x: Tensor, gate: Tensor, weight: Tensor, eps: float = 1e-6) -> dict[str, Tensor]:
    normal = x.double() * (x.double().square().mean(-1, keepdim=True) + eps).rsqrt()
    return {"out": (normal * weight.double() * F.silu(gate.double())).float()}


def gdnStep(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    hidden: Tensor,
    baWeight: Tensor,
    aLog: Tensor,
    dtBias: Tensor,
    convWeight: Tensor,
    convState: Tensor,
    gate: Tensor,
    normWeight: Tensor,
    state: Tensor,
    slots: Tensor,
    cuSeqlens: Tensor,
    convBias: Tensor | None = None,
) -> dict[str, Tensor]:
    """With all its stages, each of which gives BF16. The tokens are those that any number of steps accepted, and the
    states are as after a commit."""
    parts = [q, k, v]
    mixed = convPrefill(
        torch.cat([it.flatten(1) for it in parts], 1), convWeight, convState, slots, cuSeqlens, convBias
    )
    columns = mixed["out"].bfloat16().split([it[0].numel() for it in parts], 1)
    q, k, v = (it.view(part.shape) for it, part in zip(columns, parts))
    b, a = (hidden.double() @ baWeight.double().T).bfloat16().chunk(2, 1)
    recurred = gdnPrefill(q, k, v, a, b, aLog, dtBias, state.double(), slots, cuSeqlens)
    data = gatedRmsNorm(recurred["out"].bfloat16(), gate, normWeight)["out"].flatten(1)
    return {"data": data, "state": recurred["state"].to(state.dtype), "convState": mixed["state"]}
