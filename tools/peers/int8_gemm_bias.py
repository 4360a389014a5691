"""int8-gemm-bias's peers. Triton and CUTLASS each count with the best of their configs."""

import ctypes
from functools import partial
from pathlib import Path

import torch
import triton
import triton.language as tl
from timing import Timers, best, floor, over, randn, sets_for
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)  # The CUTLASS libraries call the driver.
*CUTLASS, CUTLASS_SM80 = [ctypes.CDLL(str(Path(__file__).parent / f"lib/cutlass_{it}.so")) for it in (256, 128, "sm80")]

# Rows, columns, warps and stages.
FEW_ROW_TILES = ((64, 32, 4, 8), (64, 64, 4, 8), (64, 128, 4, 6))
TILES = ((128, 256, 8, 3), (128, 128, 4, 5), (256, 128, 8, 3))


@triton.jit
def scaled_int8(A, B, C, SA, SB, BIAS, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    tiles_m, tiles_n = tl.cdiv(M, BM), tl.cdiv(N, BN)
    for tile in tl.range(tl.program_id(0), tiles_m * tiles_n, tl.num_programs(0), flatten=True):
        first = tile // (8 * tiles_n) * 8
        group = tl.minimum(tiles_m - first, 8)
        row, col = (first + tile % (8 * tiles_n) % group) * BM, tile % (8 * tiles_n) // group * BN
        acc = tl.zeros((BM, BN), tl.int32)
        for k in range(0, tl.cdiv(K, BK)):
            acc = tl.dot(A.load([row, k * BK]), B.load([col, k * BK]).T, acc, out_dtype=tl.int32)
        ms, ns = row + tl.arange(0, BM), col + tl.arange(0, BN)
        y = acc.to(tl.float32) * tl.load(SA + ms, ms < M)[:, None] * tl.load(SB + ns, ns < N)[None, :]
        C.store([row, col], (y + tl.load(BIAS + ns, ns < N)[None, :]).to(tl.bfloat16))


def triton_int8(scales: list[Tensor], tile: tuple[int, ...], a: Tensor, w: Tensor, out: Tensor) -> None:
    (m, k), n, (bm, bn, warps, stages) = a.shape, len(w), tile
    boxes = [TensorDescriptor.from_tensor(*it) for it in ((a, [bm, 128]), (w, [bn, 128]), (out, [bm, bn]))]
    grid = min(torch.cuda.get_device_properties().multi_processor_count, triton.cdiv(m, bm) * triton.cdiv(n, bn))
    scaled_int8[(grid,)](*boxes, *scales, m, n, k, bm, bn, 128, num_warps=warps, num_stages=stages)


def cutlass_int8(library: ctypes.CDLL, variant: int, a: Tensor, w: Tensor, out: Tensor) -> None:
    addresses = [ctypes.c_void_p(it.data_ptr()) for it in (a, w, out)]
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    assert library.run(*addresses, len(a), len(w), a.shape[1], variant, stream) == 0


def codes(*shape: int) -> Tensor:
    return (randn(*shape) * 32).round().clamp(-127, 127).to(torch.int8)


def check_product(a: Tensor, w: Tensor, out: Tensor) -> None:
    assert torch.equal(out[:1], (a[:1].double() @ w.double().T).float().bfloat16()), "CUTLASS gave a wrong product"


def portable_int8Gemm(nbytes: int, every_peer: bool, m: int, n: int, k: int) -> Timers:
    sets = [(codes(m, k), codes(n, k), randn(m, n)) for _ in range(sets_for(nbytes))]
    timer = best([over(sets, partial(cutlass_int8, CUTLASS_SM80, tile)) for tile in range(5)])
    check_product(*sets[0])
    return {"CUTLASS for sm_80": timer}


def int8Gemm(nbytes: int, every_peer: bool, m: int, n: int, k: int) -> Timers:
    sets = [(codes(m, k), codes(n, k), randn(m, n)) for _ in range(sets_for(nbytes))]
    sa, sw, bias = scales = [torch.rand(size, device="cuda") for size in (m, n, n)]
    timers = {
        "Triton": best([over(sets, partial(triton_int8, scales, it)) for it in (FEW_ROW_TILES if m <= 256 else TILES)]),
        "CUTLASS": best([over(sets, partial(cutlass_int8, it, swizzle)) for it in CUTLASS for swizzle in (1, 4, 8)]),
    }
    check_product(*sets[0])
    if every_peer and m > 16:
        restore = torch.compile(lambda total: (total.float() * sa[:, None] * sw + bias).bfloat16(), dynamic=False)
        timers["cuBLASLt + dequantise"] = over(sets, lambda a, w, out: restore(torch._int_mm(a, w.t())))
    return {**timers, "floor": floor(nbytes)} if m <= 64 else timers


def quantizeInt8(nbytes: int, every_peer: bool, **shape: int) -> Timers:
    return {"floor": floor(nbytes)}
