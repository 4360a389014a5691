"""Writes diffusers' FP32 latents with LoRAs, from an image, and with a mask, into packages/diffusion/test/fixtures.

The models are those of cases that are there already. packages/diffusion/test/loras.ts draws the same LoRAs.
Needs diffusers 0.44 and peft.
"""

import json
import re
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock, patch

import diffusers as D
import numpy as np
import tiny_encoders
import torch
from diffusers.pipelines.flux import pipeline_flux_img2img, pipeline_flux_inpaint
from diffusion_cases import OUT, randn, seeded
from PIL import Image
from safetensors import safe_open
from safetensors.torch import save_file
from seeded_llm import normals
from torch import Tensor, nn

WIDTH, HEIGHT = 64, 32
SIZE = {"width": WIDTH, "height": HEIGHT, "output_type": "latent"}

# Each has the layers that it changes, and PEFT's config.
LORAS: dict[str, tuple[str, dict[str, Any]]] = {
    "style": (r".", {"r": 4, "lora_alpha": 1}),
    "face": (r"\.to_[qv]$", {"r": 9, "lora_alpha": 3, "use_rslora": True, "alpha_pattern": {"attn.to_v": 6}}),
}
# Layers that other namings fuse, and so give one down matrix.
FUSED = [(r"(single.*)proj_mlp", r"\1attn.to_q"), (r"to_[kv]$", "to_q"), (r"add_[kv]_", "add_q_")]
FUSED += [(r"img_mlp\.proj$", "img_mlp.gate_layer")]


def drawn(name: str, rows: int, columns: int) -> Tensor:
    values = normals(rows * columns, zlib.crc32(name.encode())).view(rows, columns)
    return (values * columns**-0.5).bfloat16().float()


def save_lora(name: str, model: nn.Module, path: Path) -> None:
    pattern, config = LORAS[name]
    layers = {key: it for key, it in model.named_modules() if isinstance(it, nn.Linear) and re.search(pattern, key)}
    tensors = {}
    for key, layer in layers.items():
        first = key
        for part, leader in FUSED if name == "style" else []:
            first = re.sub(part, leader, first)
        tensors[f"transformer.{key}.lora_A.weight"] = drawn(f"{name} {first} down", config["r"], layer.in_features)
        tensors[f"transformer.{key}.lora_B.weight"] = drawn(f"{name} {key} up", layer.out_features, config["r"])
    header = {f"transformer.{key}": it for key, it in (config | {"target_modules": list(layers)}).items()}
    save_file(tensors, path, {"lora_adapter_metadata": json.dumps(header)})


def parts_of(case: str, **classes: type[D.ModelMixin]) -> dict[str, object]:
    with safe_open(OUT / f"{case}.safetensors", "pt") as file:
        files = json.loads(file.metadata()["case"])["files"]
    parts = {part: seeded(kind.from_config(files[f"{part}/config.json"])) for part, kind in classes.items()}
    scheduler = D.FlowMatchEulerDiscreteScheduler.from_config(files["scheduler/scheduler_config.json"])
    return parts | {"scheduler": scheduler}


def with_loras(pipeline: D.DiffusionPipeline, run: Callable[[], Tensor]) -> dict[str, Tensor]:
    results = {"plain": run()}
    with tempfile.TemporaryDirectory() as folder:
        for name in LORAS:
            save_lora(name, pipeline.transformer, Path(folder) / f"{name}.safetensors")
        for name in LORAS:
            pipeline.load_lora_weights(folder, weight_name=f"{name}.safetensors", adapter_name=name)
    pipeline.set_adapters(["style"], [1.0])
    results["style"] = run()
    pipeline.set_adapters(["style", "face"], [0.7, -0.5])
    return results | {"both": run()}


def repainted(parts: dict[str, object], noise: Tensor, **call: object) -> dict[str, Tensor]:
    source = tiny_encoders.smooth_picture(WIDTH, HEIGHT)
    # Its edges pass through tokens, and through latent pixels.
    rows, columns = np.mgrid[:HEIGHT, :WIDTH]
    mask = np.where((2 * rows + columns > 45) & (columns < 53), 160, 90).astype(np.uint8)
    unpacked = D.FluxPipeline._unpack_latents(noise, HEIGHT, WIDTH, 8)
    results = {"source": torch.tensor(np.array(source)), "mask": torch.tensor(mask)}
    for name, module, kind, more in [
        ("image-to-image", pipeline_flux_img2img, D.FluxImg2ImgPipeline, {}),
        ("inpainting", pipeline_flux_inpaint, D.FluxInpaintPipeline, {"mask_image": Image.fromarray(mask)}),
    ]:
        # It would draw the noise, and sample the VAE's distribution.
        with patch.multiple(
            module, randn_tensor=lambda *_, **__: unpacked, retrieve_latents=lambda it, **_: it.latent_dist.mode()
        ):
            results[name] = kind(**parts)(image=source, strength=0.5, num_inference_steps=5, **call, **more).images
    return results


def flux() -> dict[str, Tensor]:
    parts = parts_of("flux-prompt", transformer=D.FluxTransformer2DModel, vae=D.AutoencoderKL)
    parts |= dict.fromkeys(["text_encoder", "tokenizer", "text_encoder_2", "tokenizer_2"])
    text, pooled, noise = randn(1, 5, 32), randn(1, 64), randn(1, WIDTH * HEIGHT // 256, 64)
    call = SIZE | {"prompt_embeds": text, "pooled_prompt_embeds": pooled, "guidance_scale": 3.5}
    results = {"promptEmbeds": text, "pooledEmbeds": pooled, "noise": noise} | repainted(parts, noise, **call)
    pipeline = D.FluxPipeline(**parts)
    return results | with_loras(pipeline, lambda: pipeline(latents=noise, num_inference_steps=2, **call).images)


def qwen_image() -> dict[str, Tensor]:
    parts = parts_of("qwen-image", transformer=D.QwenImage21Transformer2DModel, vae=D.AutoencoderKLQwenImage21)
    pipeline = D.QwenImage21Pipeline(text_encoder=None, processor=MagicMock(), **parts)
    text, noise = randn(1, 5, 64), randn(1, WIDTH * HEIGHT // 256, 64)
    call = SIZE | {"prompt_embeds": text, "latents": noise, "num_inference_steps": 2}
    return {"promptEmbeds": text, "noise": noise} | with_loras(pipeline, lambda: pipeline(**call).images)


torch.set_grad_enabled(False)
torch.manual_seed(0)
for case, results in {"flux-prompt": flux(), "qwen-image": qwen_image()}.items():
    save_file({key: it.contiguous() for key, it in results.items()}, OUT / f"{case}.results.safetensors")
