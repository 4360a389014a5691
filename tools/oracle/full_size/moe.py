"""The experts of Qwen3.5-35B-A3B and Qwen3-30B-A3B, in each format and at sizes that reach each program."""

import torch
from case_file import EXPERTS
from full_size.product import row_error, run_product
from inputs import expert_operands
from moe import moeExperts

CALLS = [
    ("fp8", (1, 8, 256, 2048, 512)),
    ("fp8", (256, 8, 256, 2048, 512)),
    ("fp8", (2049, 8, 256, 2048, 512)),
    ("bf16", (4, 8, 128, 2048, 768)),
    ("bf16", (1000, 8, 128, 2048, 768)),
    ("symmetric", (4, 8, 32, 2048, 512)),
    ("nvfp4", (500, 8, 32, 2048, 512)),
]


def check() -> None:
    torch.manual_seed(0)
    with torch.device("cuda"):
        for form, sizes in CALLS:
            inputs = expert_operands(form, *sizes)
            error = row_error(run_product("moeExperts", inputs)["out"], moeExperts(**inputs)["out"])
            label = f"moeExperts {form} {sizes}: worst row {error:.2e}"
            assert error < EXPERTS, label
            print(f"oracle: {label}")
