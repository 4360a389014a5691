"""Runs the product from Python."""

import json
import subprocess
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

COMMAND = ["node", str(Path(__file__).parents[3] / "packages/cli/bin/warpfuse.js"), "run"]


def run_product(op: str, inputs: dict[str, Tensor], **options: object) -> dict[str, Tensor]:
    with tempfile.TemporaryDirectory() as folder:
        source, target = f"{folder}/in.safetensors", f"{folder}/out.safetensors"
        save_file({name: tensor.contiguous() for name, tensor in inputs.items()}, source)
        arguments = [op, source, "-o", target, "--device", "cuda", "--options", json.dumps(options)]
        subprocess.run([*COMMAND, *arguments], check=True, stdout=subprocess.DEVNULL)
        return load_file(target, device="cuda")


def expect_same_bytes(label: str, got: Tensor, want: Tensor) -> None:
    assert (got.shape, got.dtype) == (want.shape, want.dtype), f"{label}: {got.dtype} {got.shape}"
    wrong = torch.count_nonzero(got.contiguous().view(torch.uint8) != want.contiguous().view(torch.uint8))
    assert wrong == 0, f"{label}: {wrong} bytes differ"


def row_error(got: Tensor, want: Tensor) -> float:
    """The largest relative error of a row; NaN if any value is."""
    return float(((got.double() - want).norm(dim=-1) / (want.double().norm(dim=-1) + 1e-30)).max())
