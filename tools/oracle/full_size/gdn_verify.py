"""Qwen3.5-27B's heads on one of four GPUs, at batch 64."""

import torch
from full_size.product import row_error, run_product
from gdn_verify import gdnVerify
from inputs import gdn


def check() -> None:
    with torch.device("cuda"):
        slots, accepted = torch.randperm(256).view(64, 4).tolist(), torch.randint(1, 5, (64,)).tolist()
        inputs = gdn(256, slots, accepted, heads=(4, 12), dims=(128, 128), pool=256)
        got, want = run_product("gdnVerify", inputs), gdnVerify(**inputs)
    errors = {name: row_error(got[name], want[name]) for name in want}
    assert errors["state"] < 1e-5 and errors["out"] < 4e-3, errors
    print(f"oracle: gdnVerify at batch 64 has row errors {errors}")
