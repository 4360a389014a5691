"""Qwen's vision towers on weights that follow from their names, and pictures for them."""

import torch
from PIL import Image
from seeded_llm import normals, seeded_weight
from torch import Tensor, nn
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil


@torch.no_grad()
def seed_tower(tower: nn.Module) -> dict[str, Tensor]:
    """Fills a tower, and gives its BF16 checkpoint."""
    checkpoint = {}
    for name, weight in tower.named_parameters():
        stored = f"model.visual.{name}"
        checkpoint[stored] = seeded_weight(stored, weight.shape, False)
        weight.copy_(checkpoint[stored])
    return checkpoint


def blotches(width: int, height: int, seed: int) -> Image.Image:
    """Squares of eight pixels in random colours, which PNG stores in few bytes."""
    rows, columns = -(-height // 8), -(-width // 8)
    colours = (128 + 70 * normals(rows * columns * 3, seed)).clamp(0, 255).byte().view(rows, columns, 3)
    return Image.fromarray(colours.repeat_interleave(8, 0).repeat_interleave(8, 1)[:height, :width].cpu().numpy())


def processed(pictures: list[Image.Image], settings: dict) -> dict[str, Tensor]:
    """`pixel_values` and `image_grid_thw`, by a preprocessor_config.json."""
    return dict(Qwen2VLImageProcessorPil(**settings)(pictures, return_tensors="pt"))
