"""Writes a float language model's folder in a format that Warpfuse reads but does not write."""

import json
from pathlib import Path

import torch
from compressed_packers import compressed_case, scheme_of
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

# These presets leave the activations alone.
SCHEMES = {
    "nvfp4": scheme_of("NVFP4A16", "nvfp4-pack-quantized"),
    "mxfp4": scheme_of("MXFP4A16", "mxfp4-pack-quantized"),
    "mxfp8": scheme_of("MXFP8A16", "mxfp8-quantized"),
    "int4-zeros": scheme_of("W4A16_ASYM", "pack-quantized", group_size=64),
    "w8a16": scheme_of("W8A16", "pack-quantized", strategy="group", group_size=64),
    "fp8-weights": scheme_of(
        "W8A16", "float-quantized", type="float", strategy="channel", group_size=None, zp_dtype=None
    ),
}


def convert(source: str, form: str, target: str) -> None:
    AutoTokenizer.from_pretrained(source).save_pretrained(target)
    model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float16 if form == "fp16" else torch.bfloat16)
    if form == "fp16":
        model.save_pretrained(target)
        return

    quantization, packers = compressed_case({"proj": SCHEMES[form]})
    tensors = {}
    for name, weight in model.named_parameters():
        layer = name.removesuffix(".weight")
        if layer.endswith("proj"):
            packed, _ = packers["proj"](weight.data)
            tensors |= {f"{layer}.{role}": it.contiguous() for role, it in packed.items()}
        else:
            tensors[name] = weight.data
    save_file(tensors, Path(target, "model.safetensors"), {"format": "pt"})
    config = model.config.to_diff_dict() | {"quantization_config": quantization}
    Path(target, "config.json").write_text(json.dumps(config))
