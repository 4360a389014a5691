"""Writes packages/diffusion/test/fixtures: diffusers' latents and pictures in FP32, on weights seeded by name.

A file holds the request's tensors, and in its metadata the folder's configs and its tensors' shapes.
Needs transformers 4.57.1 and diffusers 0.37.1.
"""

import json
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import diffusers as D
import fp8_diffusion
import tiny_encoders
import torch
from diffusers.pipelines.longcat_image import pipeline_longcat_image_edit
from diffusion_cases import OUT, config_of, randn, seeded
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

HEIGHT, WIDTH, STEPS = 48, 64, 4
SIZES = {"num_layers": 2, "num_single_layers": 2, "num_attention_heads": 2, "joint_attention_dim": 32}
DYNAMIC = {"shift": 3.0, "use_dynamic_shifting": True, "base_shift": 0.6, "max_shift": 1.3}
FLUXES = {"flux-dev": (3.5, DYNAMIC), "flux-schnell": (0, {"shift": 1.5})}


class NoProcessor:
    image_processor = None


def vae() -> nn.Module:
    blocks = {"down_block_types": ("DownEncoderBlock2D",) * 4, "up_block_types": ("UpDecoderBlock2D",) * 4}
    sizes = {"block_out_channels": (16, 16, 32, 32), "norm_num_groups": 8, "layers_per_block": 2, "latent_channels": 16}
    plain = {"use_quant_conv": False, "use_post_quant_conv": False}
    return seeded(D.AutoencoderKL(**blocks, **sizes, **plain, scaling_factor=0.3611, shift_factor=0.1159))


def tokenizer_files(pipeline: D.DiffusionPipeline) -> dict[str, object]:
    """With the processor's. JSON is parsed."""
    if not pipeline.tokenizer:
        return {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for key in pipeline.components.keys() & {"tokenizer", "tokenizer_2", "text_processor"}:
            pipeline.components[key].save_pretrained(folder / key)
        tiny_encoders.as_published(pipeline, folder)
        texts = {str(it.relative_to(folder)): it.read_text() for it in sorted(folder.glob("*/*"))}
    return {file: json.loads(text) if file.endswith(".json") else text for file, text in texts.items()}


def write(
    name: str, pipeline: D.DiffusionPipeline, guidance: float, tensors: dict[str, Tensor], **call: object
) -> None:
    seen, steps, step = [], [], pipeline.scheduler.step
    pipeline.transformer.register_forward_pre_hook(lambda _, __, inputs: seen.append(inputs), with_kwargs=True)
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
    if isinstance(source := call.get("image"), Image.Image):
        results["source"] = torch.tensor(list(source.tobytes()), dtype=torch.uint8).view(HEIGHT, WIDTH, 3)
    parts = {key: it for key, it in pipeline.components.items() if isinstance(it, nn.Module)}
    request: dict[str, object] = {"width": WIDTH, "height": HEIGHT, "steps": STEPS, "guidance": guidance}
    if pipeline.tokenizer:
        names = {"prompt": "prompt", "negative_prompt": "negativePrompt", "max_sequence_length": "maxTextTokens"}
        request |= {ours: call[theirs] for theirs, ours in names.items() if theirs in call}
        for key, ours in (("encoder_hidden_states", "text"), ("pooled_projections", "pooled")):
            results |= {ours: seen[0][key].half().contiguous()} if key in seen[0] else {}
    case = {
        "files": {
            "model_index.json": {"_class_name": type(pipeline).__name__},
            **{f"{part}/config.json": config_of(model) for part, model in parts.items()},
            "scheduler/scheduler_config.json": json.loads(pipeline.scheduler.to_json_string()),
            **tokenizer_files(pipeline),
        },
        "shapes": {
            part: {key: list(it.shape) for key, it in model.named_parameters()} for part, model in parts.items()
        },
        "request": request,
    }
    save_file(tensors | results | {"noise": noise}, OUT / f"{name}.safetensors", {"case": json.dumps(case)})


def flux_transformer(guidance: float) -> nn.Module:
    return seeded(D.FluxTransformer2DModel(**SIZES, pooled_projection_dim=64, guidance_embeds=guidance > 0))


def flux_pipeline(model: nn.Module, schedule: Mapping[str, float]) -> D.FluxPipeline:
    return D.FluxPipeline(D.FlowMatchEulerDiscreteScheduler(**schedule), vae(), None, None, None, None, model)


def flux(name: str) -> None:
    guidance, schedule = FLUXES[name]
    pipeline = flux_pipeline(flux_transformer(guidance), schedule)
    write(
        name,
        pipeline,
        guidance,
        {"promptEmbeds": randn(1, 9, 32), "pooledEmbeds": randn(1, 64)},
        height=HEIGHT,
        width=WIDTH,
    )


def flux_in_fp8(name: str, store: Callable[[nn.Module], None]) -> tuple[Tensor, Tensor]:
    """On the inputs of a case that has been written."""
    guidance, schedule = FLUXES[name]
    inputs = load_file(OUT / f"{name}.safetensors")
    model = flux_transformer(guidance)
    pipeline = flux_pipeline(model, schedule)
    pipeline.set_progress_bar_config(disable=True)

    def denoise(transformer: nn.Module) -> Tensor:
        pipeline.transformer = transformer
        return pipeline(
            prompt_embeds=inputs["promptEmbeds"],
            pooled_prompt_embeds=inputs["pooledEmbeds"],
            latents=inputs["noise"],
            height=HEIGHT,
            width=WIDTH,
            num_inference_steps=STEPS,
            guidance_scale=guidance,
            output_type="latent",
        ).images

    return fp8_diffusion.latents_and_spread(model, store, denoise)


def fp8() -> None:
    results = {}
    for kind, name, store in [
        ("FP8 on load", "flux-dev", fp8_diffusion.on_load),
        ("plain FP8", "flux-schnell", fp8_diffusion.plain_file),
        ("scaled FP8", "flux-schnell", fp8_diffusion.scaled_file),
    ]:
        results[f"{kind}: latents"], results[f"{kind}: spread"] = flux_in_fp8(name, store)
    save_file(results, OUT / "flux-fp8.safetensors")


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


def from_prompts() -> None:
    def pipeline_of(kind: type, model: nn.Module, encoders: dict[str, object]) -> D.DiffusionPipeline:
        parts = {key: seeded(it) if isinstance(it, nn.Module) else it for key, it in encoders.items()}
        return kind(D.FlowMatchEulerDiscreteScheduler(**DYNAMIC), vae(), transformer=seeded(model), **parts)

    small, size = (
        {"num_layers": 1, "num_single_layers": 1, "num_attention_heads": 1},
        {"height": HEIGHT, "width": WIDTH},
    )
    model = D.FluxTransformer2DModel(**small, joint_attention_dim=32, pooled_projection_dim=64, guidance_embeds=True)
    pipeline = pipeline_of(D.FluxPipeline, model, tiny_encoders.for_flux())
    write("flux-prompt", pipeline, 3.5, {}, prompt="A red cat, on Mars!", max_sequence_length=140, **size)
    for name, kind, guidance, call in [
        (
            "longcat-prompt",
            D.LongCatImagePipeline,
            2,
            size | {"enable_prompt_rewrite": False, "negative_prompt": "blue"},
        ),
        ("longcat-edit-prompt", D.LongCatImageEditPipeline, 1, {"image": tiny_encoders.smooth_picture(WIDTH, HEIGHT)}),
    ]:
        pipeline = pipeline_of(
            kind, D.LongCatImageTransformer2DModel(**small, joint_attention_dim=128), tiny_encoders.for_longcat()
        )
        write(name, pipeline, guidance, {}, prompt="The dog's sign says 'the Mars 火'", **call)


if not tiny_encoders.HAS_LONGCAT:
    sys.exit(tiny_encoders.LONGCAT_NEEDS)
torch.set_grad_enabled(False)
torch.manual_seed(0)
flux("flux-dev")
flux("flux-schnell")
longcat()
from_prompts()
fp8()
