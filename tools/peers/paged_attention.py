"""paged-attention's peers, which read dense K and V."""

from functools import partial

import torch.nn.functional as F
from sdpa_d192 import cudnn
from timing import Timers, floor, over, randn, sets_for
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel


def flash(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        return F.scaled_dot_product_attention(q, k, v)


def pagedAttention(nbytes: int, every_peer: bool, b: int, rows: int, keys: int) -> Timers:
    """For few rows, a KV head's six query heads are passed as more rows, which is far faster."""
    shapes = ((rows, 24) if rows == keys else (rows * 6, 4), (keys, 4), (keys, 4))
    sets = [[randn(b, *shape, 256).transpose(1, 2) for shape in shapes] for _ in range(sets_for(nbytes))]
    if rows == keys:
        return {"cuDNN": over(sets, partial(cudnn, True))}
    return {"flash": over(sets, flash), "floor": floor(nbytes)}
