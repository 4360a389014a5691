"""The image models' peer: diffusers with compiled blocks, joined projections and cuDNN attention, on seeded weights."""

import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import diffusers as D
import torch
from diffusers.models.transformers.transformer_qwenimage21 import QwenImage21KVCache
from layers import fp8_rows, project
from safetensors.torch import save_file
from torch import Tensor, nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TRANSFORMERS = {
    "flux": D.FluxTransformer2DModel,
    "longcat": D.LongCatImageTransformer2DModel,
    "qwen": D.QwenImage21Transformer2DModel,
}

# As in tools/gpu/measureImages.ts.
WARMING_STEPS = 10

# Builds the work that `prepare` compiled.
prepared: list[Callable[[], Callable[[bool], Tensor]]] = []


def seeded(kind: type[D.ModelMixin], config: dict[str, object]) -> nn.Module:
    """Products keep their inputs' size, as in tools/gpu/seededImageModels.ts."""
    with torch.device("meta"):
        model = kind.from_config(config)
    model = nn.Module.to(model, torch.bfloat16).to_empty(device=DEVICE).requires_grad_(False)
    torch.manual_seed(0)
    for name, weight in model.named_parameters():
        if weight.ndim > 1:
            weight.normal_(std=weight[0].numel() ** -0.5)
        else:
            weight.normal_(float(name.endswith("weight")), 0.2)
    if kind is D.QwenImage21Transformer2DModel:
        renew_frequencies(model)
    return model.eval()


def renew_frequencies(model: nn.Module) -> None:
    """Qwen-Image keeps them in tensors that are not weights, which the meta device empties and a cast rounds."""
    model.pos_embed = type(model.pos_embed)(model.pos_embed.theta, model.pos_embed.axes_dim)
    model.time_text_embed.time_proj = type(model.time_text_embed.time_proj)(256).to(DEVICE)


class Fp8Linear(nn.Module):
    """A scale for each row of both operands, as torchao's dynamic FP8 has."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        codes, scale = fp8_rows(linear.weight)
        self.codes, self.scale, self.bias = nn.Buffer(codes), nn.Buffer(scale), linear.bias

    def forward(self, x: Tensor) -> Tensor:
        return project(x.flatten(0, 1), (self.codes, self.scale), self.bias)[None]


def quantize_blocks(model: nn.Module) -> None:
    for name, layer in list(model.named_modules()):
        if isinstance(layer, nn.Linear) and "blocks" in name and ".norm" not in name:
            model.set_submodule(name, Fp8Linear(layer))


def randn(*shape: int) -> Tensor:
    return torch.randn(shape, device=DEVICE, dtype=torch.bfloat16)


def flux_inputs(model: nn.Module, family: str, text: int, tokens: int) -> dict[str, object]:
    inputs: dict[str, object] = {"encoder_hidden_states": randn(1, text, model.config.joint_attention_dim)}
    inputs |= {"txt_ids": randn(text, 3).float(), "img_ids": 32 * randn(tokens, 3).float()}
    if family == "flux":
        inputs |= {"pooled_projections": randn(1, model.config.pooled_projection_dim), "guidance": randn(1).abs()}
    return inputs


def qwen_inputs(model: nn.Module, text: int, noisy: int) -> dict[str, object]:
    """The prompt's keys and values are cached here, so the peer's time leaves them out, while ours has them."""
    side = math.isqrt(noisy)
    inputs = {
        "encoder_hidden_states": randn(1, text, model.config.context_in_dim),
        "img_shapes": [[(1, side, side)]],
        "img_mask": torch.arange(text + noisy // 4, device=DEVICE)[None] >= text,
        "kv_cache": QwenImage21KVCache(model.config.num_layers),
    }
    model(hidden_states=randn(1, noisy, 64), timestep=randn(1).abs(), kv_cache_mode="extract", **inputs)
    return inputs | {"kv_cache_mode": "cached"}


def denoising(family: str, config: dict, text: int, noisy: int, tokens: int, steps: int, fp8: bool) -> Callable:
    model = seeded(TRANSFORMERS[family], config)
    if family == "qwen":  # Its attention has no use for joined projections.
        inputs = qwen_inputs(model, text, noisy)
    else:
        inputs = flux_inputs(model, family, text, tokens)
        model.fuse_qkv_projections()
    if fp8:
        quantize_blocks(model)
    if DEVICE == "cuda":
        model.set_attention_backend("_native_cudnn")
        model.compile_repeated_blocks(fullgraph=True, dynamic=False)
    scheduler, reference = D.FlowMatchEulerDiscreteScheduler(shift=3.0), randn(1, tokens - noisy, 64)

    def run(is_warming: bool) -> Tensor:
        x = randn(1, noisy, 64)
        scheduler.set_timesteps(min(steps, WARMING_STEPS) if is_warming else steps, device=DEVICE)
        scheduler.set_begin_index(0)
        for t in scheduler.timesteps:
            rows = torch.cat([x, reference], 1)
            velocity = model(hidden_states=rows, timestep=t[None] / 1000, return_dict=False, **inputs)[0]
            x = scheduler.step(velocity[:, :noisy], t, x, return_dict=False)[0]
        return x

    return run


def decoding(config: dict, side: int) -> Callable:
    decoder = seeded(D.AutoencoderKL, config).decoder.to(memory_format=torch.channels_last)
    compiled = torch.compile(decoder, fullgraph=True, dynamic=False, disable=DEVICE == "cpu")
    latents = randn(1, 16, side // 8, side // 8).contiguous(memory_format=torch.channels_last)
    return lambda _: compiled(latents)


@torch.no_grad()
def prepare(work: str, sizes: dict[str, Any]) -> None:
    """Blocks are compiled on a shallow model, so that several peers fit on the card while they compile."""
    torch.backends.cudnn.benchmark = True
    if work == "decoding":
        if DEVICE == "cuda":  # cuDNN's search would take all free memory.
            torch.cuda.set_per_process_memory_fraction(0.3)
        run = decoding(**sizes)
        prepared.append(lambda: run)
    else:
        depths = {"num_layers": 2} | ({} if sizes["family"] == "qwen" else {"num_single_layers": 2})
        shallow: dict[str, Any] = {"config": sizes["config"] | depths, "steps": 2}
        run = denoising(**sizes | shallow)
        prepared.append(partial(denoising, **sizes))
    assert run(False).isfinite().all()


@torch.no_grad()
def milliseconds(runs: int) -> float:
    """By the wall clock, after as many runs again to reach the power limit."""
    run = prepared[-1]()
    for is_warming in (True, False):
        start = time.perf_counter()
        for _ in range(runs):
            assert run(is_warming).sum().isfinite()
    return 1000 * (time.perf_counter() - start) / runs


def flux_folder(folder: str, config: dict, vae: dict, text: int) -> tuple[D.DiffusionPipeline, dict[str, Tensor]]:
    model = seeded(D.FluxTransformer2DModel, config)
    absent = dict.fromkeys(["text_encoder", "tokenizer", "text_encoder_2", "tokenizer_2"])
    scheduler = D.FlowMatchEulerDiscreteScheduler(shift=3.0)
    pipeline = D.FluxPipeline(scheduler, seeded(D.AutoencoderKL, vae), transformer=model, **absent)
    pipeline.save_pretrained(folder)
    model.time_text_embed.register_forward_pre_hook(
        lambda _, args: (pipeline.current_timestep[None], torch.full([1], 3500.0, device=DEVICE), args[2])
    )
    sizes = model.config
    return pipeline, {
        "promptEmbeds": randn(1, text, sizes.joint_attention_dim),
        "pooledEmbeds": randn(1, sizes.pooled_projection_dim),
    }


class NoProcessor:
    """Qwen-Image's pipeline asks its processor for two numbers that embeddings have no use for."""

    tokenizer = SimpleNamespace(encode=lambda _: [0])

    def apply_chat_template(self, *_: object, **__: object) -> list[list[int]]:
        return [[]]


def qwen_folder(folder: str, config: dict, vae: dict, text: int) -> tuple[D.DiffusionPipeline, dict[str, Tensor]]:
    model = seeded(D.QwenImage21Transformer2DModel, config)
    scheduler = D.FlowMatchEulerDiscreteScheduler(shift=3.0)
    pipeline = D.QwenImage21Pipeline(scheduler, seeded(D.AutoencoderKLQwenImage21, vae), None, NoProcessor(), model)
    pipeline.register_modules(processor=None)
    pipeline.save_pretrained(folder)

    def exact_time(_: nn.Module, args: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        renew_frequencies(model)
        return nn.functional.pad(pipeline.current_timestep[None] / 1000, (0, 1)), args[1]

    model.time_text_embed.register_forward_pre_hook(exact_time)
    return pipeline, {"promptEmbeds": randn(1, text, model.config.context_in_dim)}


@torch.no_grad()
def write_folder(folder: str, family: str, config: dict, vae: dict, side: int, text: int, steps: int) -> None:
    """A folder, with diffusers' latents and picture in FP32 and in BF16 for one request.

    The time and the guidance are given exactly. In BF16 diffusers would round them, which alone is a far larger error.
    """
    pipeline, tensors = {"flux": flux_folder, "qwen": qwen_folder}[family](folder, config, vae, text)
    tensors["noise"] = randn(1, (side // 16) ** 2, 64)
    pipeline.set_progress_bar_config(disable=True)
    torch.backends.cudnn.allow_tf32 = False
    latents, step = [], pipeline.scheduler.step
    pipeline.scheduler.step = lambda *args, **named: latents.append(step(*args, **named)) or latents[-1]
    names = {"noise": "latents", "promptEmbeds": "prompt_embeds", "pooledEmbeds": "pooled_prompt_embeds"}
    results = {}
    for name in ("bfloat16", "float32"):
        pipeline.to(dtype=getattr(torch, name))
        call = {names[key]: it.to(getattr(torch, name)) for key, it in tensors.items()}
        image = pipeline(**call, width=side, height=side, num_inference_steps=steps, output_type="pt").images[0]
        results[f"{name} latents"] = latents[-1][0].float()
        results[f"{name} pixels"] = (255 * image.float().permute(1, 2, 0)).round().byte().contiguous()
    save_file(tensors | results, Path(folder) / "expected.safetensors")
