"""Writes packages/llm/test/fixtures/packed: a tiny Llama, packed by each library that publishes four-bit checkpoints.

Each file holds the packed tensors, the config and transformers' FP32 logits for the weights that they stand for. The
other tensors are seeded. It needs compressed-tensors, gptqmodel, autoawq, auto-round and nvidia-modelopt.
"""

import json
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from auto_round_extension.torch.qlinear_torch_zp import QuantLinear as AutoRoundLinear
from awq.modules.linear.gemm import WQLinear_GEMM
from compressed_packers import Packer, compressed_case, scheme_of
from gptqmodel.nn_modules.qlinear.torch import TorchLinear
from gptqmodel.quantization import QuantizeConfig
from gptqmodel.utils.model import convert_gptq_v2_to_v1_format_module
from modelopt.torch.export.convert_hf_config import convert_hf_quant_config_format
from modelopt.torch.quantization.qtensor import MXFP4QTensor, MXFP8QTensor, NVFP4QTensor
from safetensors.torch import save_file
from seeded_llm import seeded_model
from torch import Tensor, nn

FOLDER = Path(__file__).parents[2] / "packages/llm/test/fixtures/packed"
TOKENS = 8

CONFIG: dict[str, Any] = dict(model_type="llama", vocab_size=448, hidden_size=64, intermediate_size=128)
CONFIG |= dict(num_hidden_layers=1, num_attention_heads=2, num_key_value_heads=1, head_dim=64)


def rounded(weight: Tensor, groups: Tensor, is_symmetric: bool, bits: int = 4) -> tuple[nn.Linear, Tensor, Tensor]:
    """A layer of the nearest weights that the codes hold, with its scales and zeros, each [N, groups]."""
    by_group = weight[:, groups.argsort(stable=True)].view(len(weight), int(groups.max()) + 1, -1)
    low, high = by_group.amin(2).clamp(max=0), by_group.amax(2).clamp(min=0)
    if is_symmetric:
        scales = (torch.where(high > -low, high, low) / -(2 ** (bits - 1))).half().float()
        zeros = torch.full_like(scales, 2 ** (bits - 1))
    else:
        scales = ((high - low) / (2**bits - 1)).half().float()
        zeros = (-low / scales).round()
    codes = (weight / scales[:, groups] + zeros[:, groups]).round().clamp(0, 2**bits - 1)
    linear = nn.Linear(weight.shape[1], len(weight), bias=False)
    linear.weight.data = (codes - zeros[:, groups]) * scales[:, groups]
    return linear, scales, zeros


def stored(layer: nn.Module, *names: str) -> dict[str, Tensor]:
    return {name: getattr(layer, name) for name in names}


def gptq(group: int, sym: bool, desc_act: bool = False, is_v2: bool = False, bits: int = 4) -> Packer:
    def pack(weight: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        outputs, inputs = weight.shape
        # Layers that read one input get one order, as they do from its statistics.
        shuffled = torch.randperm(inputs, generator=torch.Generator().manual_seed(inputs))
        groups = (shuffled if desc_act else torch.arange(inputs)) // (inputs if group < 0 else group)
        # A zero point of 0 borrows from its neighbour when the older format subtracts 1.
        weight = weight.clone()
        weight[1::16] = weight[1::16].abs()
        linear, scales, zeros = rounded(weight, groups, sym, bits)
        layer = TorchLinear(bits, group, sym, desc_act, inputs, outputs, bias=False)
        layer.pack_original(linear, scales, zeros, groups.int())
        if not is_v2:
            convert_gptq_v2_to_v1_format_module(layer, SimpleNamespace(bits=bits, pack_dtype=torch.int32))
        return stored(layer, "qweight", "qzeros", "scales", "g_idx"), linear.weight.data

    return pack


def gptq_config(**fields: object) -> dict[str, Any]:
    return json.loads(json.dumps(QuantizeConfig(bits=4, **fields).to_dict() | {"meta": {}}))


def awq(weight: Tensor) -> tuple[dict[str, Tensor], Tensor]:
    linear, scales, zeros = rounded(weight, torch.arange(weight.shape[1]) // 32, False)
    layer = WQLinear_GEMM.from_linear(linear, 4, 32, scales=scales.T.contiguous(), zeros=zeros.T.contiguous())
    return stored(layer, "qweight", "qzeros", "scales"), linear.weight.data


def auto_round(weight: Tensor) -> tuple[dict[str, Tensor], Tensor]:
    linear, scales, _ = rounded(weight, torch.arange(weight.shape[1]) // 64, True)
    layer = AutoRoundLinear(4, 64, linear.in_features, linear.out_features, False)
    layer.pack(linear, scales, 8, device="cpu")
    return stored(layer, "qweight", "qzeros", "scales"), linear.weight.data


def modelopt_nvfp4(weight: Tensor) -> tuple[dict[str, Tensor], Tensor]:
    codes, scale, overall = NVFP4QTensor.quantize(weight, 16)
    floats = codes.dequantize(torch.float32, scale=scale, double_scale=overall, block_sizes={-1: 16})
    tensors = {"weight_scale": scale, "weight_scale_2": overall, "input_scale": torch.tensor(1e-3)}
    return tensors | {"weight": codes._quantized_data}, floats


def modelopt_mxfp4(weight: Tensor) -> tuple[dict[str, Tensor], Tensor]:
    codes, scale = MXFP4QTensor.quantize(weight, 32)
    floats = codes.dequantize(torch.float32, scale=scale, block_sizes={-1: 32})
    return {"weight": codes._quantized_data, "weight_scale": scale.view(len(weight), -1)}, floats


def modelopt_mxfp8(weight: Tensor) -> tuple[dict[str, Tensor], Tensor]:
    codes, scale = MXFP8QTensor.quantize(weight)
    return {"weight": codes._quantized_data, "weight_scale": scale}, codes.dequantize(torch.float32, scale=scale)


def modelopt_config(**quantization: object) -> dict[str, Any]:
    return convert_hf_quant_config_format({"producer": {"name": "modelopt"}, "quantization": quantization})


INT4 = "pack-quantized"
NVFP4 = scheme_of("NVFP4", "nvfp4-pack-quantized")
MIXED = {"q_proj": "MXFP8", "o_proj": "MXFP4", "mlp": "NVFP4"}

# A case is its quantization_config, and a packer by a part of a layer's name. The first match counts.
CASES: dict[str, tuple[dict[str, Any], dict[str, Packer]]] = {
    "gptq": (gptq_config(group_size=64, sym=True, desc_act=False), {"proj": gptq(64, True)}),
    "gptq-act-order": (
        gptq_config(group_size=32, sym=False, desc_act=True, lm_head=True),
        {"": gptq(32, False, desc_act=True)},
    ),
    "gptq-v2-rows": (
        gptq_config(group_size=-1, sym=False, desc_act=False, format="gptq_v2"),
        {"proj": gptq(-1, False, is_v2=True)},
    ),
    "gptq-dynamic": (
        gptq_config(
            group_size=32, sym=True, desc_act=True, dynamic={"+:.*(up|down)_proj": {"bits": 8}, "-:.*attn": {}}
        ),
        {"gate_proj": gptq(32, True, desc_act=True), "mlp": gptq(32, True, desc_act=True, bits=8)},
    ),
    "awq": (dict(quant_method="awq", bits=4, group_size=32, zero_point=True, version="gemm"), {"proj": awq}),
    "auto-round": (
        dict(quant_method="auto-round", packing_format="auto_round:auto_gptq", bits=4, group_size=64, sym=True)
        | dict(data_type="int", extra_config={"model.layers.0.self_attn": {"bits": 16, "data_type": "float"}}),
        {"mlp": auto_round},
    ),
    "pack-quantized": compressed_case(
        {"mlp": scheme_of("W4A16_ASYM", INT4, group_size=32), "self_attn": scheme_of("W4A16", INT4, group_size=64)}
    ),
    "nvfp4": compressed_case({"proj": NVFP4}),
    "mxfp4": compressed_case({"proj": scheme_of("MXFP4", "mxfp4-pack-quantized")}),
    "mxfp8": compressed_case({"mlp": scheme_of("MXFP8", "mxfp8-quantized")}),
    "mixed-precision": compressed_case(
        {
            "gate_proj": NVFP4,
            "up_proj": scheme_of("W4A16", INT4, strategy="channel", group_size=None),
            "v_proj": scheme_of("W8A16", INT4, strategy="channel", group_size=None),
            "o_proj": scheme_of("W8A16", INT4, strategy="group", group_size=32),
            "k_proj": scheme_of("MXFP8", "mxfp8-quantized"),
            "lm_head": scheme_of(
                "W8A16", "float-quantized", type="float", strategy="channel", group_size=None, zp_dtype=None
            ),
        }
    ),
    "modelopt-nvfp4": (modelopt_config(quant_algo="NVFP4", kv_cache_quant_algo="FP8"), {"": modelopt_nvfp4}),
    "modelopt-mixed": (
        modelopt_config(
            quant_algo="MIXED_PRECISION", quantized_layers={k: {"quant_algo": v} for k, v in MIXED.items()}
        ),
        {"q_proj": modelopt_mxfp8, "o_proj": modelopt_mxfp4, "mlp": modelopt_nvfp4},
    ),
}

torch.set_grad_enabled(False)
FOLDER.mkdir(parents=True, exist_ok=True)
ids = torch.randint(CONFIG["vocab_size"], (TOKENS,), generator=torch.Generator().manual_seed(0))
for case, (quantization, packers) in CASES.items():
    model, checkpoint = seeded_model(CONFIG)
    packed: dict[str, Tensor] = {}
    for name, layer in model.named_modules():
        pack = next((it for part, it in packers.items() if part in name), None)
        if pack and isinstance(layer, nn.Linear):
            tensors, layer.weight.data = pack(layer.weight.data)
            packed |= {f"{name}.{role}": it.contiguous().clone() for role, it in tensors.items()}
            del checkpoint[f"{name}.weight"]
    logits = model(ids[None], use_cache=False).logits[0].half()
    seeded = [{"name": key, "shape": list(it.shape)} for key, it in checkpoint.items()]
    described = {"config": CONFIG | {"quantization_config": quantization}, "tensors": seeded, "ids": ids.tolist()}
    save_file(packed | {"logits": logits}, FOLDER / f"{case}.safetensors", {"case": json.dumps(described)})
