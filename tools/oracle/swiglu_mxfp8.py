"""swiglu-mxfp8. Every arithmetic step is one FP32 operation, in this order."""

import torch
import torch.nn.functional as F
from torch import Tensor

MINUS_LOG2_E = -1.4426950216293335  # The FP32 value 0xBFB8AA3B.


def power_of_two(exponent: Tensor) -> Tensor:
    """2 ** exponent, exactly, as float64."""
    return ((exponent.long() + 1023) << 52).view(torch.float64)


def swizzle(scales: Tensor) -> Tensor:
    padded = F.pad(scales, (0, -scales.shape[1] % 4, 0, -scales.shape[0] % 128))
    return padded.view(len(padded) // 128, 4, 32, padded.shape[1] // 4, 4).permute(0, 3, 2, 1, 4).flatten()


def _quantize_rows(x: Tensor, rounding: str, scale_layout: str) -> tuple[Tensor, Tensor]:
    blocks = F.pad(x.float(), (0, -x.shape[1] % 32)).unflatten(1, (-(-x.shape[1] // 32), 32)).contiguous()
    amax_bits = (blocks.view(torch.int32) & 0x7FFFFFFF).amax(-1).long()
    finite = amax_bits < 0x7F800000
    scales = (((amax_bits + (0x1FFFFF if rounding == "rceil" else 0)) >> 23) - 8).clamp(min=0)
    scaled = (blocks.double() * power_of_two(127 - scales)[..., None]).float()
    codes = scaled.clamp(-448, 448).to(torch.float8_e4m3fn).view(torch.uint8)
    codes = torch.where(finite[..., None], codes, 0x7F).flatten(1)[:, : x.shape[1]].contiguous()
    scales = torch.where(finite, scales, 255).to(torch.uint8)
    stored = swizzle(scales) if scale_layout == "swizzled" else scales
    return codes.view(torch.float8_e4m3fn), stored.view(torch.float8_e8m0fnu)


def quantizeMxfp8(
    x: Tensor, layout: str = "rowwise", rounding: str = "rceil", scaleLayout: str = "swizzled"
) -> dict[str, Tensor]:
    result = {}
    if layout != "colwise":
        result["rowData"], result["rowScales"] = _quantize_rows(x, rounding, scaleLayout)
    if layout != "rowwise":
        result["colData"], result["colScales"] = _quantize_rows(x.T, rounding, scaleLayout)
    return result


def dequantizeMxfp8(data: Tensor, scales: Tensor) -> dict[str, Tensor]:
    (rows, columns), exponents = data.shape, scales.view(torch.uint8)
    if scales.dim() == 1:
        exponents = exponents.view(-1, -(-columns // 128), 32, 4, 4).permute(0, 3, 2, 1, 4).flatten(3).flatten(0, 2)
    exponents = exponents[:rows].repeat_interleave(32, 1)[:, :columns].long()
    return {"out": torch.where(exponents == 255, torch.nan, data.double() * power_of_two(exponents - 127)).float()}


def _sigmoid(gate: Tensor) -> Tensor:
    return (1 + torch.exp2(gate * MINUS_LOG2_E)).reciprocal()


def swigluMxfp8(x: Tensor, **options: str) -> dict[str, Tensor]:
    gate, up = x.float().chunk(2, -1)
    return quantizeMxfp8((gate * _sigmoid(gate) * up).bfloat16(), **options)


def swigluMxfp8Backward(x: Tensor, grad: Tensor, **options: str) -> dict[str, Tensor]:
    gate, up = x.float().chunk(2, -1)
    sigmoid = _sigmoid(gate)
    silu = gate * sigmoid
    slope = (silu.double() * (1 - sigmoid).double() + sigmoid.double()).float()  # One fused multiply-add.
    return quantizeMxfp8(torch.cat([slope * grad.float() * up, silu * grad.float()], -1).bfloat16(), **options)
