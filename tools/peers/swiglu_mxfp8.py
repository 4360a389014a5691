"""swiglu-mxfp8's peers."""

from functools import partial

import torch
from timing import Timers, floor, over, randn, sets_for
from torch import Tensor

# Compiling takes seconds for each form, so torch.compile is timed at one size.
COMPILED_SIZE = (4096, 7168)


def quantize_rows(y: Tensor) -> tuple[Tensor, Tensor]:
    blocks = y.reshape(len(y), -1, 32)
    scales = (((blocks.abs().amax(2, keepdim=True).view(torch.int32) + 0x1FFFFF) >> 23) - 8).clamp(0, 254)
    data = (blocks * ((254 - scales) << 23).view(torch.float32)).to(torch.float8_e4m3fn)
    swizzled = scales.to(torch.uint8).view(len(y) // 128, 4, 32, -1, 4).permute(0, 3, 2, 1, 4)
    return data.contiguous(), swizzled.contiguous()


def swiglu_mx(layout: str, x: Tensor, grad: Tensor | None = None) -> list[tuple[Tensor, Tensor]]:
    gate, up = x.float().chunk(2, -1)
    s = gate.sigmoid()
    y = gate * s * up if grad is None else torch.cat([(gate * s * (1 - s) + s) * grad * up, gate * s * grad], -1)
    y = y.bfloat16().float()
    return [quantize_rows(side) for side, skip in ((y, "colwise"), (y.t(), "rowwise")) if layout != skip]


def swigluMxfp8(nbytes: int, every_peer: bool, m: int, k: int, layout: str, backward: bool = False) -> Timers:
    timers = {"floor": floor(nbytes)}
    if every_peer and (m, k) == COMPILED_SIZE:
        sets = [(layout, randn(m, 2 * k), *([randn(m, k)] if backward else [])) for _ in range(sets_for(nbytes))]
        timers["torch.compile"] = over(sets, torch.compile(swiglu_mx, dynamic=False))
    return timers


swigluMxfp8Backward = partial(swigluMxfp8, backward=True)
