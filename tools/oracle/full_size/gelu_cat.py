"""A Flux block's site at 9233 tokens."""

import torch
from full_size.product import expect_same_bytes, run_product
from gelu_cat import geluCat


def check() -> None:
    for dtype in (torch.bfloat16, torch.float16):
        widths = {"attention": 3072, "mlp": 12288}
        inputs = {name: 3 * torch.randn(9233, width, device="cuda", dtype=dtype) for name, width in widths.items()}
        expect_same_bytes("geluCat", run_product("geluCat", inputs)["out"], geluCat(**inputs)["out"])
        print(f"oracle: geluCat on 9233 tokens of {dtype} gives PyTorch's bytes")
