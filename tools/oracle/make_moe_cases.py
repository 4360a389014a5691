"""Writes packages/llm/test/fixtures/seeded/*moe*: as make_llm_cases.py, for mixtures of experts.

Rounding can change which expert comes last among the chosen, and with it a whole row. So can a DeltaNet head whose
query nearly cancels against the first keys, since its norm then magnifies their rounding. So each token is one for
which no router is near a tie, and for which transformers itself is accurate in BF16. In the cases that end in fp8 and
int4, the routed experts are rounded to that format.
"""

import copy
import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from seeded_llm import seeded_model
from torch import Tensor
from transformers import PreTrainedModel
from w4a16_gemm import dequantize, quantizeW4

FOLDER = Path(__file__).parents[2] / "packages/llm/test/fixtures/seeded"
TOKENS = 16
VOCABULARY = 448
LEAST_MARGIN = 0.15  # Between the logits of the last expert chosen and the next. They have a deviation of 1.
MOST_BF16_ERROR = 0.04  # Of a row of logits. The tests allow 0.06.

SMALL = dict(vocab_size=VOCABULARY, hidden_size=128, num_hidden_layers=2, max_position_embeddings=4096)
SMALL |= dict(num_attention_heads=2, num_key_value_heads=1, num_experts=5, num_experts_per_tok=2)
QWEN3_5: dict[str, Any] = dict(SMALL, model_type="qwen3_5_moe_text", head_dim=128)
QWEN3_5 |= dict(layer_types=["linear_attention", "full_attention"])
QWEN3_5 |= dict(linear_num_key_heads=2, linear_num_value_heads=4, linear_key_head_dim=64, linear_value_head_dim=64)
QWEN3_5["rope_parameters"] = dict(rope_type="default", rope_theta=1e7, mrope_section=[6, 5, 5])
QWEN3 = dict(SMALL, model_type="qwen3_moe", rope_theta=1e3, intermediate_size=64, moe_intermediate_size=48)

CONFIGS = {
    "qwen3.5-moe": dict(
        model_type="qwen3_5_moe",
        text_config=dict(QWEN3_5, moe_intermediate_size=128, shared_expert_intermediate_size=128),
    ),
    "qwen3.5-moe-text": dict(
        QWEN3_5, moe_intermediate_size=32, shared_expert_intermediate_size=80, norm_topk_prob=False
    ),
    "qwen3-moe": dict(QWEN3, norm_topk_prob=True),
    "qwen3-moe-sparse": dict(QWEN3, num_hidden_layers=4, decoder_sparse_step=2, mlp_only_layers=[3]),
}


def in_fp8(weight: Tensor) -> Tensor:
    blocks = weight.unflatten(0, (-1, 128)).unflatten(2, (-1, 128))
    scales = blocks.abs().amax((1, 3), keepdim=True) / 448
    return ((blocks / scales).to(torch.float8_e4m3fn).float() * scales).view_as(weight)


def in_int4(weight: Tensor) -> Tensor:
    return dequantize(**quantizeW4(weight), zeros=None, rowScale=None)


def variants(model: PreTrainedModel) -> dict[str, PreTrainedModel]:
    models = {"-fp8": copy.deepcopy(model), "-int4": copy.deepcopy(model)}
    for variant, rounded in zip(models.values(), (in_fp8, in_int4), strict=True):
        for name, weight in variant.named_parameters():
            if ".experts." in name:
                weight.copy_(rounded(weight.flatten(0, 1)).view_as(weight))
    return models


def margin(model: PreTrainedModel, ids: list[int]) -> float:
    outputs = model.model(torch.tensor([ids]), use_cache=False, output_router_logits=True)
    ranked = torch.stack([it[-1] for it in outputs.router_logits]).sort(descending=True).values
    return float((ranked[:, 1] - ranked[:, 2]).min())


def last_row_error(model: PreTrainedModel, exact: PreTrainedModel, ids: list[int]) -> float:
    got, want = (it(torch.tensor([ids]), use_cache=False).logits[0, -1].float() for it in (model, exact))
    return float((got - want).norm() / want.norm())


torch.set_grad_enabled(False)
torch.manual_seed(0)
for name, config in CONFIGS.items():
    model, checkpoint = seeded_model(config)
    models = {"": model, **(variants(model) if name == "qwen3.5-moe" else {})}
    in_bf16 = copy.deepcopy(model).bfloat16()
    ids: list[int] = []
    while len(ids) < TOKENS:
        longer = [*ids, int(torch.randint(VOCABULARY, ()))]
        is_clear = all(margin(it, longer) > LEAST_MARGIN for it in models.values())
        if is_clear and last_row_error(in_bf16, model, longer) < MOST_BF16_ERROR:
            ids = longer
    tensors = [{"name": key, "shape": list(it.shape)} for key, it in checkpoint.items()]
    case = json.dumps({"config": config, "tensors": tensors, "ids": ids})
    for ending, it in models.items():
        logits = it(torch.tensor([ids]), use_cache=False).logits[0]
        save_file({"logits": logits}, FOLDER / f"{name}{ending}.safetensors", {"case": case})
