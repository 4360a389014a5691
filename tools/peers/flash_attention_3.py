"""FlashAttention 3, which PyTorch does not ship, as build-flash-attention compiled it."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import torch
import torch.nn.functional as F
from timing import over
from torch import Tensor


@cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL(str(Path(__file__).parent / "lib/flash_attention_3.so"))


def attend(causal: bool, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Takes and gives [batch, heads, rows, columns] views of tensors that are dense with the rows first."""
    batch, heads, rows, size = q.shape
    out = q.new_empty(batch, rows, heads, v.shape[3], dtype=torch.bfloat16)
    lse = q.new_empty(batch, heads, rows, dtype=torch.float32)
    counter = q.new_zeros(1, dtype=torch.int32) if causal else None
    tensors = (ctypes.c_void_p * 6)(*[it if it is None else it.data_ptr() for it in (q, k, v, out, lse, counter)])
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    is_fp8 = q.dtype == torch.float8_e4m3fn
    assert library().run(tensors, batch, rows, heads, k.shape[1], size, v.shape[3], causal, is_fp8, stream) == 0
    return out.transpose(1, 2)


def flash_attention_3(sets: Sequence[Sequence[Tensor]], causal: bool) -> Callable[[], float]:
    """Its timer, once the last head agrees with PyTorch's."""
    expected = F.scaled_dot_product_attention(*[it[-1:, -1:].bfloat16() for it in sets[0]], is_causal=causal).float()
    error = (attend(causal, *sets[0])[-1:, -1:] - expected).norm() / expected.norm()
    assert error < (0.05 if sets[0][0].itemsize == 1 else 0.01), f"FlashAttention 3 is off by {error:.1%}"
    return over(sets, lambda *inputs: attend(causal, *inputs))
