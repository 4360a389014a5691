"""The image models' peer: diffusers with compiled blocks, joined projections and cuDNN attention, on seeded weights."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import diffusers as D
import torch
from layers import fp8_rows, project
from safetensors.torch import save_file
from torch import Tensor, nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TRANSFORMERS = {"flux": D.FluxTransformer2DModel, "longcat": D.LongCatImageTransformer2DModel}

# Builds the work that `prepare` compiled.
prepared: list[Callable[[], Callable[[], Tensor]]] = []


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
    return model.eval()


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


def denoising(family: str, config: dict, text: int, noisy: int, tokens: int, steps: int, fp8: bool) -> Callable:
    model = seeded(TRANSFORMERS[family], config)
    model.fuse_qkv_projections()
    if fp8:
        quantize_blocks(model)
    if DEVICE == "cuda":
        model.set_attention_backend("_native_cudnn")
        model.compile_repeated_blocks(fullgraph=True, dynamic=False)
    inputs = {"encoder_hidden_states": randn(1, text, model.config.joint_attention_dim), "return_dict": False}
    inputs |= {"txt_ids": randn(text, 3).float(), "img_ids": 32 * randn(tokens, 3).float()}
    if family == "flux":
        inputs |= {"pooled_projections": randn(1, model.config.pooled_projection_dim), "guidance": randn(1).abs()}
    scheduler, reference = D.FlowMatchEulerDiscreteScheduler(shift=3.0), randn(1, tokens - noisy, 64)

    def run() -> Tensor:
        x = randn(1, noisy, 64)
        scheduler.set_timesteps(steps, device=DEVICE)
        scheduler.set_begin_index(0)
        for t in scheduler.timesteps:
            velocity = model(hidden_states=torch.cat([x, reference], 1), timestep=t[None] / 1000, **inputs)[0]
            x = scheduler.step(velocity[:, :noisy], t, x, return_dict=False)[0]
        return x

    return run


def decoding(config: dict, side: int) -> Callable:
    decoder = seeded(D.AutoencoderKL, config).decoder.to(memory_format=torch.channels_last)
    compiled = torch.compile(decoder, fullgraph=True, dynamic=False, disable=DEVICE == "cpu")
    latents = randn(1, 16, side // 8, side // 8).contiguous(memory_format=torch.channels_last)
    return lambda: compiled(latents)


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
        shallow: dict[str, Any] = {"config": sizes["config"] | {"num_layers": 2, "num_single_layers": 2}, "steps": 2}
        run = denoising(**sizes | shallow)
        prepared.append(partial(denoising, **sizes))
    assert run().isfinite().all()


@torch.no_grad()
def milliseconds(runs: int) -> float:
    """By the wall clock, after as many runs again to reach the power limit."""
    run = prepared[-1]()
    for _ in range(2):
        start = time.perf_counter()
        for _ in range(runs):
            assert run().sum().isfinite()
    return 1000 * (time.perf_counter() - start) / runs


@torch.no_grad()
def write_folder(folder: str, config: dict, vae: dict, side: int, text: int, steps: int) -> None:
    """A Flux folder, with diffusers' latents and picture in FP32 and in BF16 for one request."""
    parts = {"transformer": seeded(TRANSFORMERS["flux"], config), "vae": seeded(D.AutoencoderKL, vae)}
    absent = dict.fromkeys(["text_encoder", "tokenizer", "text_encoder_2", "tokenizer_2"])
    pipeline = D.FluxPipeline(D.FlowMatchEulerDiscreteScheduler(shift=3.0), **parts, **absent)
    pipeline.save_pretrained(folder)
    pipeline.set_progress_bar_config(disable=True)
    torch.backends.cudnn.allow_tf32 = False
    model, latents, step = pipeline.transformer, [], pipeline.scheduler.step
    pipeline.scheduler.step = lambda *args, **named: latents.append(step(*args, **named)) or latents[-1]
    # In BF16 diffusers would round the time and the guidance, which alone is a far larger error.
    model.time_text_embed.register_forward_pre_hook(
        lambda _, args: (pipeline.current_timestep[None], torch.full([1], 3500.0, device=DEVICE), args[2])
    )
    tensors = {
        "noise": randn(1, (side // 16) ** 2, 64),
        "promptEmbeds": randn(1, text, model.config.joint_attention_dim),
        "pooledEmbeds": randn(1, model.config.pooled_projection_dim),
    }
    results = {}
    for name in ("bfloat16", "float32"):
        pipeline.to(dtype=getattr(torch, name))
        given = [it.to(getattr(torch, name)) for it in tensors.values()]
        call = dict(zip(("latents", "prompt_embeds", "pooled_prompt_embeds"), given, strict=True))
        image = pipeline(**call, width=side, height=side, num_inference_steps=steps, output_type="pt").images[0]
        results[f"{name} latents"] = latents[-1][0].float()
        results[f"{name} pixels"] = (255 * image.float().permute(1, 2, 0)).round().byte().contiguous()
    save_file(tensors | results, Path(folder) / "expected.safetensors")
