"""Fills a folder that holds a config.json with seeded weights, and with transformers' FP32 logits for random ids."""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from seeded_llm import seeded_model

folder, tokens = Path(sys.argv[1]), int(sys.argv[2])
torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
torch.backends.cudnn.allow_tf32 = False
torch.manual_seed(0)
model, checkpoint = seeded_model(json.loads((folder / "config.json").read_text()))
if hasattr(model.config, "num_experts"):
    model.set_experts_implementation("eager")  # The grouped GEMM is for 16 bits.
ids = torch.randint(model.config.vocab_size, (tokens,))
with torch.no_grad():
    logits = model(ids[None], use_cache=False).logits[0]
    in_bf16 = model.bfloat16()(ids[None], use_cache=False).logits[0]
save_file({"ids": ids.int(), "logits": logits, "bf16": in_bf16}, folder / "expected.safetensors")
save_file(checkpoint, folder / "model.safetensors")
