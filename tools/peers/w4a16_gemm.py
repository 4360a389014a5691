"""w4a16-gemm's peers: the memory floor, and where vLLM is installed its Marlin and Machete kernels."""

import importlib
import importlib.util

import torch
from timing import Timers, floor, over, randn, sets_for
from torch import Tensor

GROUP = 128


def words(*shape: int) -> Tensor:
    """Any bits are valid codes, in any kernel's layout."""
    return torch.empty(shape, dtype=torch.int32, device="cuda").random_(-(2**31), 2**31)


def from_vllm(sets: int, m: int, n: int, k: int) -> Timers:
    ops = importlib.import_module("vllm._custom_ops")
    int4 = importlib.import_module("vllm.scalar_type").scalar_types.uint4b8
    locks = torch.zeros(4 * torch.cuda.get_device_properties().multi_processor_count, dtype=torch.int32, device="cuda")
    operands = [(randn(m, k), randn(k // GROUP, n) / 100) for _ in range(sets)]

    def marlin(a: Tensor, scales: Tensor, codes: Tensor) -> Tensor:
        return ops.marlin_gemm(a, None, codes, None, scales, *[None] * 5, locks, int4, m, n, k, use_fp32_reduce=True)

    def machete(a: Tensor, scales: Tensor, codes: Tensor) -> Tensor:
        return ops.machete_mm(a, codes, int4, b_group_scales=scales, b_group_size=GROUP)

    def machete_codes() -> Tensor:
        return ops.machete_prepack_B(words(n, k // 8).t(), torch.bfloat16, int4, torch.bfloat16)

    return {
        "Marlin": over([(*it, words(k // 16, 2 * n)) for it in operands], marlin),
        "Machete": over([(*it, machete_codes()) for it in operands], machete),
    }


def w4a16Gemm(nbytes: int, every_peer: bool, m: int, n: int, k: int) -> Timers:
    timers = {"floor": floor(nbytes)} if m <= 64 else {}
    return {**timers, **from_vllm(sets_for(nbytes), m, n, k)} if importlib.util.find_spec("vllm") else timers


def portable_w4a16Gemm(nbytes: int, every_peer: bool, m: int, n: int, k: int) -> Timers:
    """Machete needs Hopper."""
    return {name: timer for name, timer in w4a16Gemm(nbytes, every_peer, m, n, k).items() if name != "Machete"}
