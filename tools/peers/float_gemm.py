"""float-gemm's peers: cuBLAS through PyTorch, DeepGEMM, and for decoding the memory floor."""

import importlib
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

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


def deep_gemm(sets: Sequence[Sequence[Tensor]], reference: partial) -> Callable[[], float]:
    """The timer of what fetch-deep-gemm left, once it agrees with `reference`. It launches early, as in vLLM."""
    sys.path.append(str(Path(__file__).parent / "lib"))
    library = importlib.import_module("deep_gemm")
    library.set_pdl(True)
    a_scale, w_scale = reference.keywords["scale_a"], reference.keywords["scale_b"].t()

    def multiply(a: Tensor, w: Tensor) -> Tensor:
        out = a.new_empty(len(a), w.shape[1], dtype=torch.bfloat16)
        library.fp8_gemm_nt((a, a_scale), (w.t(), w_scale), out, disable_ue8m0_cast=True)
        return out

    expected = reference(*sets[0]).float()
    error = (multiply(*sets[0]) - expected).norm() / expected.norm()
    assert error < 0.01, f"DeepGEMM is off by {error:.1%}"
    return over(sets, multiply)


def floatGemm(nbytes: int, every_peer: bool, m: int, n: int, k: int, form: str) -> Timers:
    timers = {"floor": floor(nbytes)} if m <= 64 else {}
    if m == 1 and form != "bfloat16":  # cuBLAS has no FP8 product of one row with block scales.
        return timers
    sets = [(operand(m, k, form), operand(n, k, form).t()) for _ in range(sets_for(nbytes))]
    if form == "bfloat16":
        return {**timers, "cuBLAS": over(sets, torch.matmul)}
    product = scaled_product(m, n, k, form)
    timers["cuBLAS"] = over(sets, product)
    return {**timers, "DeepGEMM": deep_gemm(sets, product)} if form == "block" and m > 64 else timers
