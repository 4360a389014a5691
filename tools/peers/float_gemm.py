"""float-gemm's peers: cuBLAS through PyTorch, and for decoding the memory floor."""

from functools import partial

import torch
from timing import Timers, floor, over, randn, sets_for
from torch import Tensor


def operand(rows: int, depth: int, form: str) -> Tensor:
    values = randn(rows, depth)
    return values if form == "bfloat16" else values.mul_(100).clamp_(-448, 448).to(torch.float8_e4m3fn)


def scaled_product(m: int, n: int, k: int, form: str) -> partial:
    """Scales lie as cuBLAS wants them. With row scales it may use its faster, less accurate sums."""
    shapes = [(1, m), (n, 1)] if form == "row" else [(k // 128, m), (n // 128, k // 128)]
    a, w = (torch.rand(shape, device="cuda") / 100 for shape in shapes)
    a = a.reshape(m, 1) if form == "row" else a.t()
    return partial(torch._scaled_mm, scale_a=a, scale_b=w.t(), out_dtype=torch.bfloat16, use_fast_accum=form == "row")


def floatGemm(nbytes: int, every_peer: bool, m: int, n: int, k: int, form: str) -> Timers:
    timers = {"floor": floor(nbytes)} if m <= 64 else {}
    if m == 1 and form != "bfloat16":  # cuBLAS has no FP8 product of one row with block scales.
        return timers
    sets = [(operand(m, k, form), operand(n, k, form).t()) for _ in range(sets_for(nbytes))]
    return {**timers, "cuBLAS": over(sets, torch.matmul if form == "bfloat16" else scaled_product(m, n, k, form))}
