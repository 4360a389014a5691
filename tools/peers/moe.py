"""moe's peers: the memory floor, and where vLLM is installed its fused MoE, on Qwen3.5-35B-A3B's experts in FP8."""

import importlib
import importlib.util

import torch
from timing import Timers, floor, over, randn, sets_for
from torch import Tensor

EXPERTS = 256
TOP_K = 8
WIDTH = 2048
INNER = 512
BLOCK = 128


def from_vllm(sets: int, tokens: int) -> Timers:
    layer = "vllm.model_executor.layers.fused_moe"
    fused_experts = importlib.import_module(f"{layer}.fused_moe").fused_experts
    quant_config = importlib.import_module(f"{layer}.config").fp8_w8a8_moe_quant_config
    settings = importlib.import_module("vllm.config")
    vllm_config = settings.VllmConfig()
    shapes = ((2 * INNER, WIDTH), (WIDTH, INNER))
    gate_up, down = (randn(EXPERTS, n, k).to(torch.float8_e4m3fn) for n, k in shapes)
    scales = [torch.full((EXPERTS, n // BLOCK, k // BLOCK), k**-0.5, device="cuda") for n, k in shapes]
    config = quant_config(w1_scale=scales[0], w2_scale=scales[1], block_shape=[BLOCK, BLOCK])

    def routed() -> tuple[Tensor, Tensor, Tensor]:
        logits, ids = randn(tokens, EXPERTS, dtype=torch.float32).topk(TOP_K)
        return randn(tokens, WIDTH), logits.softmax(1), ids.int()

    def experts(x: Tensor, weights: Tensor, ids: Tensor) -> Tensor:
        with settings.set_current_vllm_config(vllm_config):
            return fused_experts(x, gate_up, down, weights, ids, quant_config=config)

    return {"vLLM": over([routed() for _ in range(sets)], experts)}


def moeExperts(nbytes: int, every_peer: bool, tokens: int) -> Timers:
    timers = {"floor": floor(nbytes)} if tokens <= 256 else {}
    return {**timers, **from_vllm(sets_for(nbytes), tokens)} if importlib.util.find_spec("vllm") else timers
