"""w4a16-gemm. Weights are exact and products are FP64; each step of quantising is one FP32 operation."""

import torch
import torch.nn.functional as F
from float_gemm import floatGemm
from torch import Tensor

E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
GROUPS = {torch.float8_e4m3fn: [16], torch.float8_e8m0fnu: [32]}
REACHES = [7, 7.5, 7.75, 8, 8.25, 8.5, 9, 9.5]


def pack(codes: Tensor) -> Tensor:
    """Of each 32 codes, 16-bit word h holds numbers h, h + 8, h + 16 and h + 24."""
    nibbles = codes.unflatten(-1, (-1, 4, 8)).transpose(-1, -2).flatten(1).to(torch.uint8)
    return nibbles[:, ::2] | nibbles[:, 1::2] << 4


def unpack(weight: Tensor) -> Tensor:
    nibbles = torch.stack([weight & 15, weight >> 4], -1).flatten(1)
    return nibbles.unflatten(-1, (-1, 8, 4)).transpose(-1, -2).flatten(1).int()


def quantizeW4(weight: Tensor, group: int = 128) -> dict[str, Tensor]:
    depth = weight.shape[1]
    values = F.pad(weight.float(), (0, -depth % group)).unflatten(-1, (-1, group))
    most, least = values.amax(-1, keepdim=True), values.amin(-1, keepdim=True)
    extreme = torch.where(most > -least, most, least)
    finite = values.isfinite().all(-1, keepdim=True)
    usable = finite & (extreme.abs() >= 2.0**-100)

    def rounded(scale: Tensor) -> tuple[Tensor, Tensor]:
        """The steps, and their squared error in whole 256ths of a step."""
        fine = (values * (torch.full_like(scale, 256) / scale)).floor().double()
        steps = ((fine + 128) / 256).floor().clamp(-8, 7)
        return steps, (fine - 256 * steps).square().sum(-1, keepdim=True) * scale.double().square()

    tried = torch.cat([(-extreme / torch.full_like(extreme, it)).bfloat16().float() for it in REACHES], -1)
    errors = torch.cat([rounded(scale)[1] for scale in tried.split(1, -1)], -1)
    best = tried.gather(-1, errors.argmin(-1, keepdim=True))
    codes = torch.where(usable, rounded(best)[0], 0).flatten(1)[:, :depth] + 8
    scales = torch.where(usable, best, torch.where(finite, 0, torch.nan))
    return {"weight": pack(codes), "scales": scales.squeeze(-1).bfloat16()}


def dequantize(weight: Tensor, scales: Tensor, zeros: Tensor | None, rowScale: Tensor | None) -> Tensor:
    codes = unpack(weight)
    depth = codes.shape[1]
    group = next(it for it in GROUPS.get(scales.dtype, [32, 64, 128, depth]) if -(-depth // it) == scales.shape[1])

    def of_each_column(values: Tensor) -> Tensor:
        return values.float().double().repeat_interleave(group, 1)[:, :depth]

    if scales.dtype in GROUPS:
        values = torch.tensor([*E2M1, *(-it for it in E2M1)])[codes]
    else:
        values = codes - (8 if zeros is None else of_each_column(zeros))
    return values * of_each_column(scales) * (1 if rowScale is None else rowScale[:, None])


def w4a16Gemm(
    a: Tensor,
    weight: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    rowScale: Tensor | None = None,
    order: Tensor | None = None,
    bias: Tensor | None = None,
    gate: Tensor | None = None,
    residual: Tensor | None = None,
    activation: str = "none",
    outDtype: str = "bfloat16",
) -> dict[str, Tensor]:
    """`out` stays FP64, whatever `outDtype`."""
    exact = dequantize(weight, scales, zeros, rowScale)
    x = a if order is None else a[..., order]
    return floatGemm(x, exact, bias=bias, gate=gate, residual=residual, activation=activation)
