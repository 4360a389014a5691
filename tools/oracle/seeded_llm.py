"""Language models whose weights follow from their names, as in packages/llm/src/models/seededWeights.ts."""

import copy
import math
import re
import zlib

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedModel

ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
WORD = 2**32 - 1


def normals(count: int, seed: int) -> Tensor:
    """What `device.randn` gives for a 32-bit seed: Threefry-2x32, then the Box-Muller transform."""
    key = (seed, 0, seed ^ 0x1BD11BDA)
    x = (torch.arange((count + 1) // 2) + seed) & WORD
    y = torch.zeros_like(x)
    for turn in range(20):
        x, by = (x + y) & WORD, ROTATIONS[turn % 8]
        y = ((y << by | y >> 32 - by) & WORD) ^ x
        if turn % 4 == 3:
            step = (turn + 1) // 4
            x, y = (x + key[step % 3]) & WORD, (y + key[(step + 1) % 3] + step) & WORD
    radius = (-2 * ((x.double() + 0.5) / 2**32).log()).sqrt()
    angle = math.pi * (y.double() + 0.5) / 2**31
    return torch.stack([radius * angle.cos(), radius * angle.sin()], 1).flatten()[:count]


def seeded_weight(name: str, shape: torch.Size, has_plain_norms: bool) -> Tensor:
    noise = normals(shape.numel(), zlib.crc32(name.encode())).view(shape)
    if len(shape) > 1:
        inputs = shape[1:].numel() if "patch_embed" in name else 1 if "pos_embed" in name else shape[-1]
        return (noise * inputs**-0.5).bfloat16()
    if name.endswith("A_log"):
        return (0.3 * noise + 5 * torch.arange(shape[0]) / shape[0] - 5).bfloat16()
    is_plain_norm = name.endswith("norm.weight" if has_plain_norms else "linear_attn.norm.weight")
    is_plain_norm |= re.search(r"visual\..*norm\d?\.weight$", name) is not None
    return (0.3 * noise + int(is_plain_norm)).bfloat16()


@torch.no_grad()
def seeded_model(config: dict) -> tuple[PreTrainedModel, dict[str, Tensor]]:
    """transformers' FP32 model of a config.json on the default device, and its BF16 checkpoint."""
    text = copy.deepcopy(config.get("text_config", config))
    text["tie_word_embeddings"] = config.get("tie_word_embeddings", False)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**text), dtype=torch.float32).eval()
    prefix = "model.language_model." if "text_config" in config else "model."
    checkpoint = {}
    for name, weight in model.named_parameters():
        stored = name.replace("model.", prefix, 1)
        checkpoint[stored] = seeded_weight(stored, weight.shape, not text["model_type"].startswith("qwen3_5"))
        weight.copy_(checkpoint[stored])
    return model, checkpoint
