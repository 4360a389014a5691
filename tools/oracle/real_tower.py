"""real_tower.py FOLDER: transformers' rows for the folder's PNG files, from the seeded tower of its config.json.

It writes expected.safetensors, with each picture's rows in FP32 and in BF16.
"""

import json
import sys
from pathlib import Path

import torch
from PIL import Image
from safetensors.torch import save_file
from seeded_vision import processed, seed_tower
from transformers.models.qwen3_5.modeling_qwen3_5 import Qwen3_5VisionConfig, Qwen3_5VisionModel

folder = Path(sys.argv[1])
config = json.loads((folder / "config.json").read_text())
inputs = {it.stem: processed([Image.open(it)], config["processor"]) for it in folder.glob("*.png")}
device = "cuda" if torch.cuda.is_available() else "cpu"
torch.backends.cudnn.allow_tf32 = False
results = {}
with torch.no_grad(), torch.device(device):
    tower = Qwen3_5VisionModel(Qwen3_5VisionConfig(**config["vision_config"])).eval()
    seed_tower(tower)
    for dtype in ("float32", "bfloat16"):
        # As in a loaded model, RoPE's frequencies stay FP32.
        for weight in tower.parameters():
            weight.data = weight.data.to(getattr(torch, dtype))
        for name, it in inputs.items():
            rows = tower(it["pixel_values"].to(device), it["image_grid_thw"].to(device)).pooler_output
            results[f"{name}.{dtype}"] = rows.float().cpu()
save_file(results, folder / "expected.safetensors")
