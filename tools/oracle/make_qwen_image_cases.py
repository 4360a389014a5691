"""Writes Qwen-Image's files in packages/diffusion/test/fixtures, in the form of make_diffusion_cases.py.

Needs diffusers 0.44 and transformers 5.
"""

import json
import tempfile
from pathlib import Path

import diffusers as D
import numpy as np
import tiny_encoders
import torch
import transformers as T
from diffusion_cases import OUT, config_of, randn, seeded
from PIL import Image
from safetensors.torch import save_file
from torch import Tensor, nn

WIDTH, HEIGHT, STEPS, TEXT_WIDTH = 96, 64, 3, 64
SCHEDULE = {"use_dynamic_shifting": True, "max_shift": 0.9, "max_image_seq_len": 8192, "shift_terminal": 0.02}
# Seeded heads attend widely. With these, in an edit, a wrong position shows.
FACTORS = {f"transformer_blocks.{i}.attn.norm_q.weight": 4 for i in range(2)}
# Small, so that a reference's tokens differ from one another by more than they have in common.
STATISTICS = {
    "latents_mean": [i % 5 / 8 - 0.25 for i in range(64)],
    "latents_std": [i % 3 / 8 + 0.25 for i in range(64)],
}
TEMPLATE = "{% for it in messages %}<|im_start|>{{ it.role }}\n{{ it.content[0].text }}<|im_end|>\n{% endfor %}"


class Processor(T.Qwen3VLProcessor):
    """Without its part for videos, which would need torchvision."""

    def check_argument_for_proper_class(self, *_: object) -> None:
        pass


def processor() -> Processor:
    tokenizer = tiny_encoders.untrained(["<|endoftext|>"], tokenizer_class="Qwen2Tokenizer").train_new_from_iterator(
        [*tiny_encoders.WORDS, *["user\n\n"] * 200], 320, new_special_tokens=tiny_encoders.CONTROLS, show_progress=False
    )
    size = {"shortest_edge": 1024, "longest_edge": 2**24}
    images = T.Qwen2VLImageProcessor(patch_size=16, size=size, image_mean=[0.5] * 3, image_std=[0.5] * 3)
    return Processor(images, tokenizer, None, chat_template=TEMPLATE)


def text_encoder(tokenizer: T.PreTrainedTokenizerBase) -> nn.Module:
    ids = dict(zip(tiny_encoders.CONTROLS, tokenizer.convert_tokens_to_ids(tiny_encoders.CONTROLS), strict=True))
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [12, 10, 10], "mrope_interleaved": True}
    text = {"vocab_size": len(tokenizer), "hidden_size": TEXT_WIDTH, "intermediate_size": 64, "num_hidden_layers": 3}
    attention = {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 64, "rope_parameters": rope}
    vision = {"depth": 2, "hidden_size": 72, "intermediate_size": 64, "num_heads": 1, "out_hidden_size": TEXT_WIDTH}
    config = T.Qwen3VLConfig(
        text_config=text | attention,
        vision_config=vision | {"num_position_embeddings": 16, "deepstack_visual_indexes": [0, 1]},
        image_token_id=ids["<|image_pad|>"],
        video_token_id=ids["<|video_pad|>"],
        vision_start_token_id=ids["<|vision_start|>"],
        vision_end_token_id=ids["<|vision_end|>"],
    )
    return seeded(T.Qwen3VLForConditionalGeneration(config))


def pipeline_with(sample_sigmas: list[float] | None = None) -> D.QwenImage21Pipeline:
    vae = D.AutoencoderKLQwenImage21(base_dim=8, decoder_base_dim=8, num_res_blocks=1, **STATISTICS)
    model = D.QwenImage21Transformer2DModel(num_layers=2, num_attention_heads=2, context_in_dim=TEXT_WIDTH, mlp_ratio=2)
    own = processor()
    scheduler = D.FlowMatchEulerDiscreteScheduler(**SCHEDULE)
    return D.QwenImage21Pipeline(scheduler, seeded(vae), text_encoder(own.tokenizer), own, seeded(model), sample_sigmas)


def smooth_rgba(width: int, height: int) -> Image.Image:
    picture = tiny_encoders.smooth_picture(width, height)
    picture.putalpha(tiny_encoders.smooth_picture(width, height).getchannel("R"))
    return picture


def files_of(pipeline: D.QwenImage21Pipeline, parts: dict[str, nn.Module]) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:
        pipeline.processor.tokenizer.save_pretrained(folder)
        pipeline.processor.image_processor.save_pretrained(folder)
        files = {f"processor/{it.name}": json.loads(it.read_text()) for it in sorted(Path(folder).glob("*.json"))}
    return files | {
        "model_index.json": {"_class_name": type(pipeline).__name__, "sample_sigmas": pipeline.config.sample_sigmas},
        "scheduler/scheduler_config.json": json.loads(pipeline.scheduler.to_json_string()),
        **{f"{part}/config.json": config_of(model) for part, model in parts.items()},
    }


def write_cache(inputs: dict, noisy: int) -> None:
    """The last latents hardly depend on the prompt's own attention, so the values that it leads to are kept too."""
    is_pad = inputs["img_mask"][0]
    starts = (is_pad[1:] & ~is_pad[:-1]).nonzero()[:-1, 0]
    tensors = {
        "places": (~is_pad).cumsum(0)[starts].int(),
        "references": inputs["hidden_states"][:, :-noisy].half().contiguous(),
        "values": inputs["kv_cache"].get_layer(-1).v[0].flatten(1).half(),
    }
    save_file(tensors, OUT / "qwen-image-cache.safetensors")


def write(name: str, pipeline: D.QwenImage21Pipeline, request: dict, images: list[Image.Image]) -> None:
    factors = FACTORS if images else {}
    for key, factor in factors.items():
        pipeline.transformer.get_parameter(key).mul_(factor)
    seen, steps, step = [], [], pipeline.scheduler.step
    pipeline.transformer.register_forward_pre_hook(lambda _, __, inputs: seen.append(inputs), with_kwargs=True)
    pipeline.scheduler.step = lambda *args, **named: steps.append(step(*args, **named)) or steps[-1]
    pipeline.set_progress_bar_config(disable=True)
    request = request | {"width": WIDTH, "height": HEIGHT}
    names = {"negativePrompt": "negative_prompt", "guidance": "true_cfg_scale", "steps": "num_inference_steps"}
    noise = randn(1, WIDTH * HEIGHT // 256, 64)
    made = pipeline(
        **{names.get(key, key): it for key, it in request.items()},
        image=images or None,
        latents=noise,
        output_resolution=(WIDTH * HEIGHT) ** 0.5,
        output_type="pt",
    ).images[0]
    states = seen[0]["encoder_hidden_states"]
    tensors: dict[str, Tensor] = {
        "text": states[:, ~seen[0]["img_mask"][0, : states.shape[1]]].half(),
        "noise": noise,
        "latents": steps[-1][0],
        "pixels": (255 * made.permute(1, 2, 0)).round().byte().contiguous(),
        **{f"source {i}": torch.tensor(np.array(it)) for i, it in enumerate(images)},
    }
    parts = {key: it for key, it in pipeline.components.items() if isinstance(it, nn.Module)}
    shapes = {part: {key: list(it.shape) for key, it in model.named_parameters()} for part, model in parts.items()}
    case = {"files": files_of(pipeline, parts), "shapes": shapes, "factors": factors, "request": request}
    save_file(tensors, OUT / f"{name}.safetensors", {"case": json.dumps(case, separators=(",", ":"))})
    if images:
        write_cache(seen[0], noise.shape[1])


torch.set_grad_enabled(False)
torch.manual_seed(0)
write("qwen-image", pipeline_with(), {"prompt": "\nA red cat, on Mars!", "steps": STEPS}, [])
write(
    "qwen-image-edit",
    pipeline_with([1.0, 0.6]),
    {"prompt": "the dog on the moon", "negativePrompt": "", "guidance": 1.5},
    [smooth_rgba(64, 96), tiny_encoders.smooth_picture(WIDTH, HEIGHT)],
)
