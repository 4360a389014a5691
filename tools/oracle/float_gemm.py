"""float-gemm. Products are FP64; each step of quantising is one FP32 operation."""

import torch
import torch.nn.functional as F
from torch import Tensor

SMALLEST_RUN = 2.0**-100


def quantizeFp8(x: Tensor, block: int | None = None) -> dict[str, Tensor]:
    runs = x.float().unflatten(-1, (-1, block)) if block else x.float()
    amax = runs.abs().amax(-1, keepdim=True)
    most = torch.full_like(amax, 448)  # A tensor, because PyTorch divides by a scalar through its reciprocal.
    usable = amax.isfinite() & (amax >= SMALLEST_RUN)
    codes = torch.where(usable, (runs * (most / amax)).clamp(-448, 448), 0)
    scale = torch.where(usable, amax / most, torch.where(amax.isfinite(), 0, torch.nan))
    return {"data": codes.reshape(x.shape).to(torch.float8_e4m3fn), "scale": scale.squeeze(-1)}


def floatGemm(
    a: Tensor,
    weight: Tensor,
    aScale: Tensor | None = None,
    weightScale: Tensor | None = None,
    bias: Tensor | None = None,
    gate: Tensor | None = None,
    residual: Tensor | None = None,
    activation: str = "none",
    outDtype: str = "bfloat16",
) -> dict[str, Tensor]:
    """`out` stays FP64, whatever `outDtype`."""
    x, w = a.double(), weight.double()
    if aScale is not None:
        x *= aScale.repeat_interleave(128, -1) if aScale.dim() == a.dim() else aScale[..., None]
    if weightScale is not None and weightScale.shape == (-(-len(w) // 128), w.shape[1] / 128):
        w *= weightScale.repeat_interleave(128, 0).repeat_interleave(128, 1)[: len(w)]
    elif weightScale is not None:
        w *= weightScale.reshape(-1, 1)
    y = x @ w.T + (0 if bias is None else bias)
    if activation == "swiglu":
        gates, up = y.chunk(2, -1)
        y = F.silu(gates) * up
    elif activation == "gelu":
        y = F.gelu(y, approximate="tanh")
    return {"out": y * (1 if gate is None else gate) + (0 if residual is None else residual)}
