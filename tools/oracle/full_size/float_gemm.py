"""Layers of Qwen3.5-27B and Flux, whole, at sizes that reach each program."""

import torch
from case_file import product_error
from float_gemm import floatGemm, quantizeFp8
from full_size.product import expect_same_bytes, row_error, run_product
from inputs import float_operands, randn

CALLS = [
    ("block", (4, 34816, 5120), "swiglu"),
    ("block", (64, 5120, 17408), "residual"),
    ("block", (2049, 5120, 17408), "residual"),
    ("row", (4609, 12288, 3072), "gelu"),
    ("row", (200, 3072, 15360), "none"),
    ("bfloat16", (1, 16384, 5120), "none"),
    ("bfloat16", (4609, 3072, 15360), "residual"),
]


def check() -> None:
    torch.manual_seed(0)
    with torch.device("cuda"):
        for form, (m, n, k), epilogue in CALLS:
            inputs = {**float_operands(form, m, n, k), "bias": randn(n)}
            if epilogue == "residual":
                inputs.update(gate=randn(n), residual=randn(m, n))
            options = {"activation": "none" if epilogue == "residual" else epilogue}
            got = run_product("floatGemm", inputs, **options)["out"]
            error = row_error(got, floatGemm(**inputs, **options)["out"])
            label = f"floatGemm {form} {m} x {n} x {k}, {epilogue}: worst row {error:.2e}"
            assert error < product_error(inputs, options), label
            print(f"oracle: {label}")
        x = randn(1025, 17408)
        for options in ({}, {"block": 128}):
            got = run_product("quantizeFp8", {"x": x}, **options)
            for name, want in quantizeFp8(x, **options).items():
                expect_same_bytes(f"quantizeFp8 {options} {name}", got[name], want)
    print("oracle: quantizeFp8 gives the oracle's bytes")
