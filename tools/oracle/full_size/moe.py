"""The experts of Qwen3.5-35B-A3B and Qwen3-30B-A3B, in each format and at sizes that reach each program."""

import torch
from case_file import EXPERTS
from full_size.product import expect_same_bytes, row_error, run_product
from inputs import expert_operands
from moe import moeExperts, moeNormRoute

CALLS = [
    ("fp8", (1, 8, 256, 2048, 512)),
    ("fp8", (256, 8, 256, 2048, 512)),
    ("fp8", (2049, 8, 256, 2048, 512)),
    ("bf16", (4, 8, 128, 2048, 768)),
    ("bf16", (1000, 8, 128, 2048, 768)),
    ("symmetric", (4, 8, 32, 2048, 512)),
    ("nvfp4", (500, 8, 32, 2048, 512)),
]


# Beside an oracle that rounds at the same places, a few hidden values still fall on the other side of a tie.
ROUNDED_ALIKE = 2e-2


def expect_below(most: float, label: str, got: torch.Tensor, want: torch.Tensor) -> None:
    error = row_error(got, want)
    assert error < most, f"{label}: worst row {error:.2e}"
    print(f"oracle: {label}: worst row {error:.2e}")


def check_norm_route() -> None:
    x, residual, norm, router = (torch.randn(it).bfloat16() for it in ((8, 2048), (8, 2048), (2048,), (257, 2048)))
    inputs = {"x": x, "residual": residual, "norm": norm, "router": router / 64}
    got = run_product("moeNormRoute", inputs, topK=8, hasShared=True, weightOffset=1)
    want = moeNormRoute(x, norm, inputs["router"], 8, residual, hasShared=True, weightOffset=1)
    for name in ("sum", "ids"):
        expect_same_bytes(f"moeNormRoute {name}", got[name], want[name])
    for name in ("data", "weights"):
        expect_below(1e-3, f"moeNormRoute {name}", got[name], want[name])


def check() -> None:
    torch.manual_seed(0)
    with torch.device("cuda"):
        for form, sizes in CALLS:
            inputs = expert_operands(form, *sizes)
            label = f"moeExperts {form} {sizes}"
            out = run_product("moeExperts", inputs, weightOnly=True)["out"]
            expect_below(EXPERTS, label, out, moeExperts(**inputs)["out"])
            if form == "fp8" and sizes[0] >= 256 and torch.cuda.get_device_capability()[0] == 9:
                want = moeExperts(in_fp8=True, **inputs)["out"]
                expect_below(
                    ROUNDED_ALIKE, f"{label} on FP8 activations", run_product("moeExperts", inputs)["out"], want
                )
        check_norm_route()
