"""Layers of Qwen3.5-27B, whole, in each format and at sizes that reach each program."""

import torch
from case_file import four_bit_error
from full_size.product import expect_same_bytes, row_error, run_product
from inputs import four_bit_operands, randn
from w4a16_gemm import quantizeW4, w4a16Gemm

CALLS = [
    ("symmetric", (4, 34816, 5120, 128), "swiglu"),
    ("zeros", (1, 5120, 17408, 32), "residual"),
    ("symmetric", (16, 5120, 17408, 128), "residual"),
    ("nvfp4", (64, 34816, 5120, 16), "swiglu"),
    ("mxfp4", (200, 16384, 5120, 32), "none"),
    ("symmetric", (2049, 5120, 6144, 128), "residual"),
]


def check() -> None:
    torch.manual_seed(0)
    with torch.device("cuda"):
        for form, (m, n, k, group), epilogue in CALLS:
            inputs = four_bit_operands(form, m, n, k, group)
            if epilogue == "residual":
                inputs["residual"] = randn(m, n)
            options = {"activation": "swiglu"} if epilogue == "swiglu" else {}
            want = w4a16Gemm(**inputs, activation=options.get("activation", "none"))["out"]
            error = row_error(run_product("w4a16Gemm", inputs, **options)["out"], want)
            label = f"w4a16Gemm {form} {m} x {n} x {k}, {epilogue}: worst row {error:.2e}"
            assert error < four_bit_error(inputs, options), label
            print(f"oracle: {label}")
        weight = randn(5120, 6144)
        got = run_product("quantizeW4", {"weight": weight})
        for name, want in quantizeW4(weight).items():
            expect_same_bytes(f"quantizeW4 {name}", got[name], want)
    print("oracle: quantizeW4 gives the oracle's bytes")
