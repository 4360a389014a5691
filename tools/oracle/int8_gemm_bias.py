"""int8-gemm-bias. Every arithmetic step is one FP32 operation, in this order, and none is fused."""

import torch
from torch import Tensor

SMALLEST_ROW = 2.0**-100


def _rotate(x: Tensor, group: int) -> Tensor:
    """ConvRot: each run of `group` values times a Kronecker power of the regular 4x4 Hadamard matrix."""
    shape, stride = x.shape, 1
    x = x * group**-0.5
    while stride < group:
        a, b, c, d = x.reshape(-1, 4, stride).unbind(1)
        x = torch.stack([a + b + c - d, a + b - c + d, a - b + c + d, -a + b + c + d], 1)
        stride *= 4
    return x.reshape(shape)


def quantizeInt8(x: Tensor, rotate: int | None = None) -> dict[str, Tensor]:
    x = _rotate(x.float(), rotate) if rotate else x.float()
    amax = x.abs().amax(-1, keepdim=True)
    scale = amax / torch.full_like(amax, 127)  # A tensor divisor: PyTorch multiplies by a scalar's reciprocal.
    usable = amax.isfinite() & (amax >= SMALLEST_ROW)
    codes = torch.where(usable, (x * scale.reciprocal()).round().clamp(-127, 127), 0)
    scale = torch.where(usable, scale, torch.where(amax.isfinite(), 0, torch.nan))
    return {"data": codes.to(torch.int8), "scale": scale.squeeze(-1)}


def _unpack_int4(packed: Tensor) -> Tensor:
    packed = packed.view(torch.int8)
    return torch.stack([(packed << 4) >> 4, packed >> 4], -1).flatten(1)


def int8Gemm(
    a: Tensor,
    aScale: Tensor,
    weight: Tensor,
    weightScale: Tensor,
    bias: Tensor | None = None,
    upWeight: Tensor | None = None,
    upWeightScale: Tensor | None = None,
    upBias: Tensor | None = None,
    weightFormat: str = "int8",
    activation: str = "none",
    outDtype: str = "bfloat16",
) -> dict[str, Tensor]:
    def project(codes: Tensor, scale: Tensor, offset: Tensor | None) -> Tensor:
        codes = _unpack_int4(codes) if weightFormat == "int4" else codes
        total = (a.double() @ codes.double().T).int().float()
        return total * aScale[..., None] * scale.float().flatten() + (-0.0 if offset is None else offset.float())

    y = project(weight, weightScale, bias)
    if activation == "swiglu":
        gate, up = y.chunk(2, -1) if upWeight is None else (y, project(upWeight, upWeightScale, upBias))
        y = gate / (1 + torch.exp(-gate)) * up
    return {"out": y.to(getattr(torch, outDtype))}
