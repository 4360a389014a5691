"""Writes what the tests of pictures expect: packages/vision/test/fixtures and packages/llm/test/fixtures/vision.

Rounding can decide between two tokens that are nearly tied. So each question is the first, of a numbered series, whose
greedy reply has no such tie.
"""

import copy
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file
from seeded_llm import seeded_model
from seeded_vision import blotches, processed, seed_tower
from torch import Tensor
from transformers import AutoConfig, AutoModelForImageTextToText, AutoTokenizer, PreTrainedModel
from transformers.models.qwen3_vl.modeling_qwen3_vl import Qwen3VLVisionConfig, Qwen3VLVisionModel

PACKAGES = Path(__file__).parents[2] / "packages"
OF_TOWER, OF_LLM = PACKAGES / "vision/test/fixtures", PACKAGES / "llm/test/fixtures/vision"
REPLY_TOKENS = 5
LEAST_MARGIN = 0.2
FORCED_TOKEN = 77
START, PAD, END = 436, 437, 438

PROCESSOR: dict[str, Any] = dict(patch_size=16, temporal_patch_size=2, merge_size=2)
PROCESSOR |= dict(
    image_mean=[0.5, 0.4, 0.6], image_std=[0.5, 0.4, 0.3], size=dict(shortest_edge=4096, longest_edge=32768)
)
TOWER: dict[str, Any] = dict(depth=1, hidden_size=72, num_heads=1, intermediate_size=48, out_hidden_size=128)
TOWER |= dict(num_position_embeddings=25)
TEXT: dict[str, Any] = dict(vocab_size=448, hidden_size=128, num_hidden_layers=2, max_position_embeddings=4096)
TEXT |= dict(
    num_attention_heads=2, num_key_value_heads=2, head_dim=64, layer_types=["linear_attention", "full_attention"]
)
TEXT |= dict(linear_num_key_heads=2, linear_num_value_heads=2, linear_key_head_dim=64, linear_value_head_dim=64)
# With so small a base, every pair of columns turns far enough to show a wrong coordinate.
ROPE = dict(
    rope_type="default", rope_theta=20, partial_rotary_factor=1, mrope_interleaved=True, mrope_section=[11, 11, 10]
)
YARN = dict(rope_type="yarn", factor=2.0, original_max_position_embeddings=2048)
SHARED = dict(vision_config=TOWER, vision_start_token_id=START, image_token_id=PAD, vision_end_token_id=END)
# Every token takes both experts, so that rounding cannot change the choice.
EXPERTS = dict(num_experts=2, num_experts_per_tok=2, moe_intermediate_size=32, shared_expert_intermediate_size=32)
CONFIGS = {
    "dense": dict(
        SHARED,
        model_type="qwen3_5",
        text_config=dict(TEXT, model_type="qwen3_5_text", intermediate_size=128, rope_parameters=ROPE),
    ),
    "moe": dict(
        SHARED,
        model_type="qwen3_5_moe",
        text_config=dict(TEXT | EXPERTS, model_type="qwen3_5_moe_text", rope_parameters=ROPE | YARN),
    ),
}

PICTURES = {"wide": blotches(192, 128, 1), "tall": blotches(96, 160, 2), "large": blotches(330, 210, 3)}
CHATS = {"one": ["wide"], "resized": ["large"], "two": ["tall", "wide"]}


def listed(checkpoint: dict[str, Tensor]) -> list[dict[str, Any]]:
    return [{"name": name, "shape": list(it.shape)} for name, it in checkpoint.items()]


def write_tower_case() -> None:
    """Qwen3-VL's tower with DeepStack, and what Pillow makes of a picture."""
    config = TOWER | dict(depth=3, hidden_size=144, num_heads=2, out_hidden_size=16, deepstack_visual_indexes=[0, 2])
    tower = Qwen3VLVisionModel(Qwen3VLVisionConfig(**config)).eval()
    tensors = listed(seed_tower(tower))
    picture = blotches(96, 64, 4)
    picture.save(OF_TOWER / "blotches.png", optimize=True)
    inputs = processed([picture], PROCESSOR)
    result = tower(inputs["pixel_values"], inputs["image_grid_thw"])
    results = {"planes": torch.stack([result.pooler_output, *result.deepstack_features])}
    for size in [(32, 32), (77, 51), (128, 48), (101, 70)]:
        results["{} x {}".format(*size)] = torch.from_numpy(np.array(picture.resize(size, Image.Resampling.BICUBIC)))
    case = json.dumps({"config": config, "processor": PROCESSOR, "tensors": tensors})
    save_file(results, OF_TOWER / "qwen3-vl.safetensors", {"case": case})


def whole_model(config: dict[str, Any]) -> tuple[PreTrainedModel, dict[str, Tensor]]:
    text, checkpoint = seeded_model(config)
    model = AutoModelForImageTextToText.from_config(AutoConfig.for_model(**copy.deepcopy(config)), dtype=torch.float32)
    model.model.language_model.load_state_dict(text.model.state_dict())
    model.lm_head.load_state_dict(text.lm_head.state_dict())
    return model.eval(), checkpoint | seed_tower(model.model.visual)


def prompt_ids(question: str, grids: Tensor) -> list[int]:
    content = [*({"type": "image"} for _ in grids), {"type": "text", "text": question}]
    text = tokenizer.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True, tokenize=False
    )
    counts = iter((grids.prod(1) // 4).tolist())
    return [it for token in tokenizer.encode(text) for it in [token] * (next(counts) if token == PAD else 1)]


def logprobs_of(model: PreTrainedModel, ids: list[int], inputs: dict[str, Tensor], is_plain: bool = False) -> Tensor:
    """After each token. `is_plain` gives a picture's tokens the positions of text, which is wrong."""
    batch = torch.tensor([ids])
    plain = dict(position_ids=torch.arange(len(ids)).expand(3, 1, -1)) if is_plain else {}
    return (
        model(batch, **inputs, **plain, mm_token_type_ids=(batch == PAD).int(), use_cache=False)
        .logits[0]
        .log_softmax(-1)
    )


def greedy_reply(model: PreTrainedModel, prompt: list[int], inputs: dict[str, Tensor]) -> list[int] | None:
    reply: list[int] = []
    while len(reply) < REPLY_TOKENS:
        best = logprobs_of(model, prompt + reply, inputs)[-1].topk(2)
        if best.values[0] - best.values[1] < LEAST_MARGIN or best.indices[0] in (START, PAD, END):
            return None
        reply.append(int(best.indices[0]))
    return reply


def untied_chat(model: PreTrainedModel, inputs: dict[str, Tensor]) -> tuple[str, list[int], list[int]]:
    """A question, its prompt and its greedy reply."""
    for number in range(10_000):
        question = f"What is {number}?"
        prompt = prompt_ids(question, inputs["image_grid_thw"])
        if reply := greedy_reply(model, prompt, inputs):
            return question, prompt, reply
    raise RuntimeError("Every reply has a tie.")


def write_model_case(name: str, config: dict[str, Any]) -> None:
    model, checkpoint = whole_model(config)
    chats, results = {}, {}
    for chat, pictures in CHATS.items():
        inputs = processed([PICTURES[it] for it in pictures], PROCESSOR)
        question, prompt, reply = untied_chat(model, inputs)
        chats[chat] = dict(pictures=pictures, question=question, promptTokens=len(prompt), reply=reply)
        for kind, tokens in dict(greedy=reply, plain=reply, forced=[FORCED_TOKEN] * 2 * REPLY_TOKENS).items():
            rows = logprobs_of(model, prompt + tokens[:-1], inputs, kind == "plain")[len(prompt) - 1 :]
            results[f"{chat}.{kind}"] = rows.half()
    case = dict(config=config, processor=PROCESSOR, tensors=listed(checkpoint), chats=chats, forcedToken=FORCED_TOKEN)
    save_file(results, OF_LLM / f"{name}.safetensors", {"case": json.dumps(case)})


torch.set_grad_enabled(False)
tokenizer = AutoTokenizer.from_pretrained(OF_LLM.parent / "qwen-chat")
tokenizer.add_tokens(["<|vision_start|>", "<|image_pad|>", "<|vision_end|>"], special_tokens=True)
assert tokenizer.convert_tokens_to_ids("<|image_pad|>") == PAD
tokenizer.chat_template = (OF_LLM / "chat_template.jinja").read_text()
for name, picture in PICTURES.items():
    picture.save(OF_LLM / f"{name}.png", optimize=True)
write_tower_case()
for name, config in CONFIGS.items():
    write_model_case(name, config)
