"""Qwen3.5-27B's heads, on a batch that mixes decoding, drafts, a fresh prompt and chunks of long ones."""

import torch
from full_size.product import row_error, run_product
from inputs import fp8_pages, paged
from paged_attention import pagedAttention

LENGTHS = [(1, 32768), (4, 1027), (1500, 1500), (1, 1), (40, 9001), (0, 0), (700, 4099), *[(2, 333)] * 40]


def compare(name: str, inputs: dict[str, torch.Tensor]) -> None:
    want = pagedAttention(**inputs)
    for program in ("mixed", "few-rows", "many-rows"):
        got = run_product("pagedAttention", inputs, config={"program": program})
        errors = row_error(got["out"], want["out"]), float((got["lse"] - want["lse"]).abs().max())
        assert errors[0] < 6e-3 and errors[1] < 1e-3, f"{name} {program}: {errors}"
        print(f"oracle: pagedAttention {name} {program}: worst row {errors[0]:.2e}, lse {errors[1]:.1e}")


def check() -> None:
    torch.manual_seed(0)
    with torch.device("cuda"):
        compare("BF16", paged(LENGTHS, (24, 4), 256, page_size=64))
        compare("FP8", fp8_pages(paged([(4, 131072), *LENGTHS], (24, 4), 256, page_size=64)))
