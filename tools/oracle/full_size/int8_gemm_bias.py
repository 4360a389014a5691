"""Flux's layers, whole, under each schedule."""

import torch
from full_size.product import expect_same_bytes, run_product
from inputs import gemm, randn
from int8_gemm_bias import int8Gemm, quantizeInt8


def check() -> None:
    with torch.device("cuda"):
        inputs = {**gemm(4609, 3072, 15360), "bias": randn(3072)}
        want = int8Gemm(**inputs)["out"]
        for tile in ("128x256", "128x128"):
            for schedule in ("regular", "stream-k"):
                got = run_product("int8Gemm", inputs, config={"tile": tile, "schedule": schedule})["out"]
                expect_same_bytes(f"int8Gemm {tile} {schedule}", got, want)
        x = randn(4608, 15360)
        got = run_product("quantizeInt8", {"x": x}, rotate=256)
        for name, want in quantizeInt8(x, 256).items():
            expect_same_bytes(f"quantizeInt8 {name}", got[name], want)
    print("oracle: int8Gemm at 4609 x 3072 x 15360 and quantizeInt8 give the oracle's bytes")
