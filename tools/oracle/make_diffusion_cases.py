"""Writes packages/diffusion/test/fixtures: diffusers' latents and pictures in FP32, on weights seeded by name.

A file holds the request's tensors, and in its metadata the folder's configs and its tensors' shapes.
Needs diffusers 0.40.
"""

import json
import zlib
from pathlib import Path

import diffusers as D
import torch
from diffusers.pipelines.longcat_image import pipeline_longcat_image_edit
from PIL import Image
from safetensors.torch import save_file
from seeded_llm import normals
from torch import Tensor, nn

OUT = Path(__file__).parents[2] / "packages/diffusion/test/fixtures"
HEIGHT, WIDTH, STEPS = 48, 64, 4
SIZES = {"num_layers": 2, "num_single_layers": 2, "num_attention_heads": 2, "joint_attention_dim": 32}
DYNAMIC = {"shift": 3.0, "use_dynamic_shifting": True, "base_shift": 0.6, "max_shift": 1.3}


class NoProcessor:
    image_processor = None


def seeded(model: nn.Module) -> nn.Module:
    """As in packages/diffusion/test/folders.ts. No norm is neutral and no bias zero, so a swapped tensor shows."""
    for name, weight in model.named_parameters():
        noise = normals(weight.numel(), zlib.crc32(name.encode())).view(weight.shape)
        std = weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.2
        weight.copy_((noise * std + int(weight.ndim == 1 and name.endswith("weight"))).bfloat16())
    return model.eval()


def vae() -> nn.Module:
    blocks = {"down_block_types": ("DownEncoderBlock2D",) * 4, "up_block_types": ("UpDecoderBlock2D",) * 4}
    sizes = {"block_out_channels": (16, 16, 32, 32), "norm_num_groups": 8, "layers_per_block": 2, "latent_channels": 16}
    plain = {"use_quant_conv": False, "use_post_quant_conv": False}
    return seeded(D.AutoencoderKL(**blocks, **sizes, **plain, scaling_factor=0.3611, shift_factor=0.1159))


def randn(*shape: int) -> Tensor:
    return torch.randn(shape).bfloat16().float()


def write(
    name: str, pipeline: D.DiffusionPipeline, guidance: float, tensors: dict[str, Tensor], **call: object
) -> None:
    transformer, steps, step = pipeline.transformer, [], pipeline.scheduler.step
    pipeline.scheduler.step = lambda *args, **named: steps.append(step(*args, **named)) or steps[-1]
    pipeline.set_progress_bar_config(disable=True)
    pipeline.check_inputs = lambda *_, **__: None
    noise = randn(1, HEIGHT * WIDTH // 256, 64)
    named = {
        "promptEmbeds": "prompt_embeds",
        "pooledEmbeds": "pooled_prompt_embeds",
        "negativeEmbeds": "negative_prompt_embeds",
    }
    call |= {named[key]: it for key, it in tensors.items()}
    made = pipeline(latents=noise, num_inference_steps=STEPS, guidance_scale=guidance, output_type="pt", **call).images
    results = {"latents": steps[-1][0], "pixels": (255 * made[0].permute(1, 2, 0)).round().byte().contiguous()}
    if "image" in call:
        results["source"] = torch.tensor(list(call["image"].tobytes()), dtype=torch.uint8).view(HEIGHT, WIDTH, 3)
    parts = {"transformer": transformer, "vae": pipeline.vae}
    case = {
        "files": {
            "model_index.json": {"_class_name": type(pipeline).__name__},
            **{f"{part}/config.json": json.loads(model.to_json_string()) for part, model in parts.items()},
            "scheduler/scheduler_config.json": json.loads(pipeline.scheduler.to_json_string()),
        },
        "shapes": {
            part: {key: list(it.shape) for key, it in model.named_parameters()} for part, model in parts.items()
        },
        "request": {"width": WIDTH, "height": HEIGHT, "steps": STEPS, "guidance": guidance},
    }
    save_file(tensors | results | {"noise": noise}, OUT / f"{name}.safetensors", {"case": json.dumps(case)})


def flux(name: str, guidance: float, **schedule: object) -> None:
    model = seeded(D.FluxTransformer2DModel(**SIZES, pooled_projection_dim=64, guidance_embeds=guidance > 0))
    pipeline = D.FluxPipeline(D.FlowMatchEulerDiscreteScheduler(**schedule), vae(), None, None, None, None, model)
    write(
        name,
        pipeline,
        guidance,
        {"promptEmbeds": randn(1, 9, 32), "pooledEmbeds": randn(1, 64)},
        height=HEIGHT,
        width=WIDTH,
    )


def longcat() -> None:
    def parts() -> tuple:
        model = seeded(D.LongCatImageTransformer2DModel(**SIZES))
        return (
            D.FlowMatchEulerDiscreteScheduler(**DYNAMIC),
            vae(),
            None,
            None,
            NoProcessor(),
            model,
        )

    def prompts() -> dict[str, Tensor]:
        return {"promptEmbeds": randn(1, 7, 32), "negativeEmbeds": randn(1, 7, 32)}

    write(
        "longcat",
        D.LongCatImagePipeline(*parts()),
        2.5,
        prompts(),
        height=HEIGHT,
        width=WIDTH,
        prompt="unused",
        enable_prompt_rewrite=False,
    )
    # It would make every edit one megapixel.
    pipeline_longcat_image_edit.calculate_dimensions = lambda *_: (WIDTH, HEIGHT)
    edit = {
        "prompt": "unused",
        "image": Image.fromarray(torch.randint(256, (HEIGHT, WIDTH, 3), dtype=torch.uint8).numpy()),
    }
    write("longcat-edit", D.LongCatImageEditPipeline(*parts()), 2.5, prompts(), **edit)
    write("longcat-edit-turbo", D.LongCatImageEditPipeline(*parts()), 1, {"promptEmbeds": randn(1, 5, 32)}, **edit)


torch.set_grad_enabled(False)
torch.manual_seed(0)
flux("flux-dev", 3.5, **DYNAMIC)
flux("flux-schnell", 0, shift=1.5)
longcat()
