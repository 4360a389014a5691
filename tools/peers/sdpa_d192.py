"""sdpa-d192's peers."""

from functools import partial

import timing
import torch
import torch.nn.functional as F
from flash_attention_3 import flash_attention_3
from timing import Timers, floor, over, randn, sets_for
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel


def attend(backend: SDPBackend, causal: bool, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    with sdpa_kernel(backend):
        return F.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=q.shape[1] != k.shape[1])


def sdpa(
    nbytes: int,
    every_peer: bool,
    b: int,
    h: int,
    sq: int,
    skv: int,
    causal: bool,
    d: int = 192,
    dtype: str = "bfloat16",
    hkv: int | None = None,
) -> Timers:
    """PyTorch has no FP8 route to cuDNN, so cuDNN takes those shapes in BF16."""
    precision = torch.float16 if dtype == "float16" else torch.bfloat16
    shapes = ((sq, h, d), (skv, hkv or h, d), (skv, hkv or h, 128))
    sets = [[randn(b, *shape, dtype=precision).transpose(1, 2) for shape in shapes] for _ in range(sets_for(nbytes))]
    timers: Timers = {"cuDNN": over(sets, partial(attend, SDPBackend.CUDNN_ATTENTION, causal))}
    if timing.method is timing.sustained_us:
        codes = [[it.to(getattr(torch, dtype)) for it in inputs] for inputs in sets]
        timers["FlashAttention 3"] = flash_attention_3(codes, causal)
    return timers if sq == skv else {**timers, "floor": floor(nbytes)}


def portable_sdpa(nbytes: int, every_peer: bool, b: int, h: int, sq: int, skv: int, causal: bool, d: int) -> Timers:
    """PyTorch's flash back end, which needs keys and values of one width."""
    sets = [[randn(b, rows, h, d).transpose(1, 2) for rows in (sq, skv, skv)] for _ in range(sets_for(nbytes))]
    return {"FlashAttention 2": over(sets, partial(attend, SDPBackend.FLASH_ATTENTION, causal))}
