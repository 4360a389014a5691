"""Every BF16 gate, a model's size, and a matrix whose offsets pass 2^31."""

import swiglu_mxfp8 as oracle
import torch
from full_size.product import expect_same_bytes, run_product
from inputs import block_scaled, every_encoding
from torch import Tensor

SLICE_ROWS = 8192


def compare(op: str, inputs: dict[str, Tensor], **options: str) -> None:
    """Runs the oracle on whole tiles of 128 rows at a time."""
    got = {name: tensor.view(torch.uint8) for name, tensor in run_product(op, inputs, layout="both", **options).items()}
    rows, columns = got["rowData"].shape
    row_tiles = got["rowScales"].view(-(-rows // 128), -1)
    column_tiles = got["colScales"].view(-(-columns // 128), -1, 512)
    for first in range(0, rows, SLICE_ROWS):
        part, tiles = slice(first, first + SLICE_ROWS), slice(first // 128, (first + SLICE_ROWS) // 128)
        want = getattr(oracle, op)(**{name: x[part] for name, x in inputs.items()}, layout="both", **options)
        ours = {
            "rowData": got["rowData"][part],
            "colData": got["colData"][:, part],
            "rowScales": row_tiles[tiles].flatten(),
            "colScales": column_tiles[:, tiles].flatten(),
        }
        for name, tensor in ours.items():
            expect_same_bytes(f"{op} {name} from row {first}", tensor, want[name].view(torch.uint8))
    print(f"oracle: {op} on {list(inputs['x'].shape)} {options} gives the oracle's bytes")


def check() -> None:
    with torch.device("cuda"):
        # A gate fills its own block, so that no neighbour's scale hides it, beside many values of up.
        gates = every_encoding(torch.bfloat16)[:, None].expand(-1, 256)
        every_gate = torch.cat([gates, block_scaled(65536, 256)], 1)
        for x in (every_gate, block_scaled(4099, 2 * 7200)):
            compare("swigluMxfp8", {"x": x}, rounding="floor")
            compare("swigluMxfp8Backward", {"x": x, "grad": block_scaled(len(x), x.shape[1] // 2)})
        compare("quantizeMxfp8", {"x": torch.randn(4100, 4096) * 2.0 ** torch.randint(-140, 120, (4100, 1))})
        compare("swigluMxfp8", {"x": block_scaled(131200, 2 * 8192)})
