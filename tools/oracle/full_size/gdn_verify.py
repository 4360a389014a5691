"""Qwen3.5-27B's heads: verification on one of four GPUs, and prompts through a whole layer."""

import torch
from full_size.product import row_error, run_product
from gdn_verify import gdnPrefill, gdnStep, gdnVerify
from inputs import gdn, gdn_step, ints


def check_verify() -> None:
    with torch.device("cuda"):
        slots, accepted = torch.randperm(256).view(64, 4).tolist(), torch.randint(1, 5, (64,)).tolist()
        inputs = gdn(256, slots, accepted, heads=(4, 12), dims=(128, 128), pool=256)
        got, want = run_product("gdnVerify", inputs), gdnVerify(**inputs)
    errors = {name: row_error(got[name], want[name]) for name in want}
    assert errors["state"] < 1e-5 and errors["out"] < 4e-3, errors
    print(f"oracle: gdnVerify at batch 64 has row errors {errors}")


def check_chunked() -> None:
    bounds = [0, 4096, 4159, 5160]
    with torch.device("cuda"):
        inputs = gdn(bounds[-1], [0, 1, 2], [1, 1, 1], heads=(16, 48), dims=(128, 128), pool=3)
        del inputs["accepted"]
        inputs |= {"cuSeqlens": ints(bounds), "aLog": torch.linspace(-14, 6, 48)}
        got, want = run_product("gdnChunked", inputs), gdnPrefill(**{**inputs, "state": inputs["state"].double()})

    def by_head(result: dict[str, torch.Tensor]) -> list[torch.Tensor]:
        outs = [result["out"][first:end].transpose(0, 1).flatten(1) for first, end in zip(bounds, bounds[1:])]
        return [*outs, result["state"].flatten(2)]

    errors = [row_error(*pair) for pair in zip(by_head(got), by_head(want))]
    assert all(it < 0.015 for it in errors), errors
    print(f"oracle: gdnChunked's worst head is off by {errors[:-1]} in each prompt, and {errors[-1]} in the states")


def check_step() -> None:
    with torch.device("cuda"):
        inputs = gdn_step([1 + n % 8 for n in range(16)], heads=(16, 48), dims=(128, 128), depth=5120)
        empty = {"log": torch.zeros(16, 48, 32 + 16 * (64 + 128)), "accepted": ints([1] * 16)}
        got, want = run_product("gdnStep", inputs | empty), gdnStep(**inputs)
    error = row_error(got["data"], want["data"])
    assert error < 4e-3, error
    print(f"oracle: gdnStep at batch 16 has row error {error}")


def check() -> None:
    check_verify()
    check_step()
    check_chunked()
