"""Writes packages/ops/test/ropeTables.safetensors: transformers' table and MLA scale for each kind of RoPE scaling."""

import json
from pathlib import Path
from typing import Any

import torch
from model_layers import DEEPSEEK_YARN
from safetensors.torch import save_file
from transformers import DeepseekV3Config
from transformers.models.deepseek_v3.modeling_deepseek_v3 import DeepseekV3Attention, DeepseekV3RotaryEmbedding

POSITIONS = [0, 1, 7, 500, 4097, 160_000]
QWEN = dict(rope_type="yarn", factor=4.0, original_max_position_embeddings=32768)
LLAMA = dict(rope_type="llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0)
CASES: dict[str, dict[str, Any]] = {
    "absent": dict(scaling=None, theta=1e4),
    "linear": dict(scaling=dict(type="linear", factor=4.0), theta=1e4),
    "llama3": dict(scaling=LLAMA | dict(original_max_position_embeddings=8192), theta=5e5),
    "deepseek": dict(scaling=DEEPSEEK_YARN, theta=1e4),
    "kimi": dict(scaling=DEEPSEEK_YARN | dict(factor=32.0, beta_fast=1.0), theta=5e4),
    "unequal-mscales": dict(scaling=DEEPSEEK_YARN | dict(mscale_all_dim=0.707), theta=1e4),
    "one-mscale": dict(scaling=DEEPSEEK_YARN | dict(mscale=0.707, mscale_all_dim=0), theta=1e4),
    "qwen": dict(scaling=QWEN | dict(rope_theta=1e6)),
    "untruncated": dict(scaling=QWEN | dict(truncate=False, attention_factor=1.25, beta_fast=None), theta=15e4),
    "short": dict(scaling=QWEN | dict(original_max_position_embeddings=4), theta=1e4),
}

tensors = {}
for name, case in CASES.items():
    scaling = case["scaling"] and dict(case["scaling"])
    config = DeepseekV3Config(rope_scaling=scaling, rope_theta=case.get("theta"), max_position_embeddings=163840)
    table = DeepseekV3RotaryEmbedding(config)(torch.zeros(1), torch.tensor([POSITIONS]))
    tensors |= {f"{name}.{part}": it[0, :, :32].contiguous() for part, it in zip(("cos", "sin"), table, strict=True)}
    with torch.device("meta"):
        case["scale"] = DeepseekV3Attention(config, 0).scaling
path = Path(__file__).parents[2] / "packages/ops/test/ropeTables.safetensors"
save_file(tensors, path, {"cases": json.dumps({"positions": POSITIONS, "cases": CASES})})
