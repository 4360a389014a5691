"""paged-attention's peers, which read dense K and V."""

from functools import partial

from flash_attention_3 import flash_attention_3
from sdpa_d192 import attend
from timing import Timers, floor, over, randn, sets_for
from torch.nn.attention import SDPBackend


def pagedAttention(nbytes: int, every_peer: bool, b: int, rows: int, keys: int) -> Timers:
    """For few rows, a KV head's six query heads are passed as more rows, which is far faster."""
    shapes = ((rows, 24) if rows == keys else (rows * 6, 4), (keys, 4), (keys, 4))
    sets = [[randn(b, *shape, 256).transpose(1, 2) for shape in shapes] for _ in range(sets_for(nbytes))]
    if rows == keys:
        cudnn = over(sets, partial(attend, SDPBackend.CUDNN_ATTENTION, True))
        return {"cuDNN": cudnn, "FlashAttention 3": flash_attention_3(sets, True)}
    return {"flash": over(sets, partial(attend, SDPBackend.FLASH_ATTENTION, False)), "floor": floor(nbytes)}
