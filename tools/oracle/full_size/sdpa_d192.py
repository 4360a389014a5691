"""Lengths at the tiles' edges under each scheduler, and each format's error."""

import json
import os
from pathlib import Path

import torch
from full_size.product import row_error, run_product
from inputs import BF16, FP16, attention, block_fp8, ints, per_tensor_fp8
from sdpa_d192 import sdpa
from torch import Tensor

LENGTHS = [1, 511, 512, 513, 1025, 3583, 3584, 3585, 4096]


def compare(label: str, inputs: dict[str, Tensor], limits: tuple[float, float], **options: object) -> dict[str, float]:
    got, want = run_product("sdpa", inputs, **options), sdpa(**inputs, **options)
    errors = (
        row_error(got["out"], want["out"]),
        float((got["lse"] - want["lse"]).where(got["lse"] != want["lse"], 0).abs().max()),
    )
    overall = float((got["out"] - want["out"]).norm() / want["out"].norm())
    assert errors[0] < limits[0] and errors[1] < limits[1], f"{label}: {errors}"
    print(f"oracle: sdpa {label}: error {overall:.2e}, worst row {errors[0]:.2e}, lse {errors[1]:.1e}")
    return {"overall": overall, "worstRow": errors[0]}


def check() -> None:
    torch.manual_seed(0)
    with torch.device("cuda"):
        batch = (len(LENGTHS), max(LENGTHS), 3)
        edges = {**attention(batch, batch), "seqlensQ": ints(LENGTHS), "seqlensKv": ints(LENGTHS)}
        for scheduler in ("natural", "lpt", "lpt-l2"):
            compare(scheduler, edges, (6e-3, 1e-3), causal=True, align="top-left", config={"scheduler": scheduler})
        size = (1, 4096, 4)
        formats = {
            "BF16": (attention(size, size, dtype=BF16), (6e-3, 1e-3)),
            "FP16": (attention(size, size, dtype=FP16), (1e-3, 1e-3)),
            "FP8": (per_tensor_fp8(attention(size, size)), (8e-2, 3e-2)),
            "MXFP8": (block_fp8(attention(size, size)), (6e-3, 1e-3)),
        }
        errors = {name: compare(name, inputs, limits, causal=True) for name, (inputs, limits) in formats.items()}
    (Path(os.environ.get("OUT", ".reports")) / "sdpa-d192.errors.json").write_text(json.dumps(errors, indent=1) + "\n")
