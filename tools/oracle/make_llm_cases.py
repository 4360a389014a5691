"""Writes packages/llm/test/fixtures/seeded: each config, its tensors' shapes and transformers' FP32 logits.

fp8-cache.json has the relative error that an FP8 cache gives transformers' own logits.
"""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from seeded_llm import seeded_model
from transformers import DynamicCache

FOLDER = Path(__file__).parents[2] / "packages/llm/test/fixtures/seeded"
TOKENS = 72  # More than a page.

SMALL = dict(vocab_size=448, hidden_size=128, intermediate_size=256, num_hidden_layers=2, max_position_embeddings=4096)
SMALL |= dict(num_attention_heads=2, num_key_value_heads=1)
QWEN3_5: dict[str, Any] = dict(SMALL, model_type="qwen3_5_text", head_dim=256, linear_num_key_heads=1)
QWEN3_5 |= dict(linear_num_value_heads=3, layer_types=["linear_attention", "full_attention"])
QWEN3_5["rope_parameters"] = dict(
    rope_type="default", rope_theta=1e7, partial_rotary_factor=0.25, mrope_interleaved=True, mrope_section=[11, 11, 10]
)
LLAMA3 = dict(rope_type="llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0)
LLAMA3 |= dict(original_max_position_embeddings=64)
YARN = dict(rope_type="yarn", factor=16.0, original_max_position_embeddings=32)

CONFIGS = {
    "qwen3.5": dict(model_type="qwen3_5", text_config=QWEN3_5 | dict(num_attention_heads=4, num_key_value_heads=2)),
    "qwen3.5-tied": dict(
        model_type="qwen3_5",
        tie_word_embeddings=True,
        text_config=QWEN3_5 | dict(linear_num_key_heads=2, linear_num_value_heads=2),
    ),
    "qwen3.5-text": QWEN3_5 | dict(num_hidden_layers=3, layer_types=None, full_attention_interval=2),
    "llama3": SMALL | dict(model_type="llama", rope_theta=5e5, rope_scaling=LLAMA3, rms_norm_eps=1e-3),
    "llama-biases": SMALL
    | dict(model_type="llama", attention_bias=True, mlp_bias=True, rope_scaling=dict(type="linear", factor=4.0))
    | dict(hidden_size=192, intermediate_size=208, num_attention_heads=3, num_key_value_heads=None),
    "qwen2": SMALL | dict(model_type="qwen2", rope_theta=1e6, sliding_window=16, tie_word_embeddings=True),
    "qwen3": SMALL | dict(model_type="qwen3", rope_parameters=dict(rope_type="default", rope_theta=1e3)),
    "qwen3-yarn": SMALL | dict(model_type="qwen3", rope_theta=1e3, rope_scaling=YARN),
    "qwen3.5-yarn": QWEN3_5 | dict(rope_parameters=QWEN3_5["rope_parameters"] | YARN),
}


class Fp8Cache(DynamicCache):
    """Rounds each head of each token to E4M3, with its largest magnitude at 448."""

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, *args: object, **kwargs: object
    ) -> tuple[torch.Tensor, torch.Tensor]:
        def rounded(x: torch.Tensor) -> torch.Tensor:
            scale = x.abs().amax(-1, keepdim=True) / 448
            return (x / scale).to(torch.float8_e4m3fn).float() * scale

        return super().update(rounded(key_states), rounded(value_states), *args, **kwargs)


fp8_errors = {}
FOLDER.mkdir(parents=True, exist_ok=True)
ids = torch.randint(SMALL["vocab_size"], (TOKENS,), generator=torch.Generator().manual_seed(0))
for name, config in CONFIGS.items():
    model, checkpoint = seeded_model(config)
    with torch.no_grad():
        logits = model(ids[None], use_cache=False).logits[0]
        in_fp8 = model(ids[None], past_key_values=Fp8Cache(config=model.config), use_cache=True).logits[0]
    fp8_errors[name] = round(float((in_fp8 - logits).norm() / logits.norm()), 4)
    tensors = [{"name": key, "shape": list(it.shape)} for key, it in checkpoint.items()]
    case = json.dumps({"config": config, "tensors": tensors, "ids": ids.tolist()})
    save_file({"logits": logits}, FOLDER / f"{name}.safetensors", {"case": case})
(FOLDER / "fp8-cache.json").write_text(json.dumps(fp8_errors, indent=2) + "\n")
