"""Writes a case: a safetensors file of named inputs, `want.*` results, and metadata on how to run and compare."""

import importlib
import json
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

PACKAGES = {
    "gelu-cat": ("geluCat",),
    "gdn-verify": ("gdnVerify", "gdnPrefill", "gdnStep", "convVerify", "convPrefill", "gatedRmsNorm"),
    "swiglu-mxfp8": ("swigluMxfp8", "swigluMxfp8Backward", "quantizeMxfp8", "dequantizeMxfp8"),
    "int8-gemm-bias": ("quantizeInt8", "int8Gemm"),
    "sdpa-d192": ("sdpa", "mergeAttention"),
    "paged-attention": ("pagedAttention",),
    "float-gemm": ("quantizeFp8", "floatGemm"),
    "w4a16-gemm": ("quantizeW4", "w4a16Gemm"),
    "moe": ("moeRoute", "moeExperts"),
}
ONE_ROUNDING = {torch.bfloat16: 4e-3, torch.float16: 5e-4, torch.float32: 1e-5}
ATTENTION = {torch.bfloat16: 6e-3, torch.float16: 1e-3, torch.float8_e4m3fn: 8e-2}
# moeExperts rounds the weights on a GPU, the hidden values, each expert's result and the sum to BF16.
EXPERTS = 1e-2


def package_of(op: str) -> str:
    return next(package for package, ops in PACKAGES.items() if op in ops)


def evaluate(op: str, inputs: dict[str, Tensor], options: dict[str, object]) -> dict[str, Tensor]:
    return getattr(importlib.import_module(package_of(op).replace("-", "_")), op)(**inputs, **options)


def rounded_to(dtype: torch.dtype, inherited: float = 0) -> dict[str, float]:
    return {"rowError": inherited + ONE_ROUNDING[dtype], **({"flips": 0.02} if dtype == torch.bfloat16 else {})}


def product_error(inputs: dict[str, Tensor], options: Mapping[str, object]) -> float:
    """floatGemm's. Hopper keeps 14 bits of short FP8 sums, and an activation passes that on up to twice over."""
    sums = 2**-9 * (1 if options.get("activation", "none") == "none" else 2) if "aScale" in inputs else 0
    return sums + ONE_ROUNDING[getattr(torch, str(options.get("outDtype", "bfloat16")))]


def four_bit_error(inputs: dict[str, Tensor], options: Mapping[str, object]) -> float:
    """w4a16Gemm's. A GPU rounds scales and weights to `a`'s dtype, and an activation can double that."""
    linear = 6e-3 if inputs["a"].dtype == torch.bfloat16 else 1e-3
    return linear if options.get("activation", "none") == "none" else 2 * linear


def rule_for(
    op: str, result: str, want: Tensor, inputs: dict[str, Tensor], options: dict[str, object]
) -> dict[str, float]:
    """{} is bit equality. rowError bounds |got - want| / |want| of each last-axis row, absError each element,
    and flips the share of values that are not the nearest BF16."""
    if op in ("sdpa", "pagedAttention"):
        widened = "qScale" in inputs and inputs["qScale"].dtype == torch.float8_e8m0fnu
        dtype = torch.bfloat16 if widened else inputs["q"].dtype
        return (
            {"rowError": ATTENTION[dtype]} if result == "out" else {"absError": 3e-2 if dtype.itemsize == 1 else 1e-3}
        )
    if op == "floatGemm":
        return {"rowError": product_error(inputs, options)}
    if op == "w4a16Gemm":
        return {"rowError": four_bit_error(inputs, options)}
    if op == "moeExperts":
        return {"rowError": EXPERTS}
    if op == "moeRoute":
        return {"absError": 1e-6} if result == "weights" else {}
    if op == "mergeAttention":
        return rounded_to(inputs["out"].dtype) if result == "out" else {"absError": 1e-5}
    if op in (
        "gdnVerify",
        "gdnPrefill",
    ):  # A 16-bit state may round the other way at any token, and later tokens inherit that.
        inherited = 0 if inputs["state"].dtype == torch.float32 else ONE_ROUNDING[inputs["state"].dtype]
        return rounded_to(inputs["v" if result == "out" else "state"].dtype, inherited)
    if op == "gdnStep" and result != "convState":  # Any stage's BF16 result may round the other way.
        return {"rowError": ONE_ROUNDING[torch.bfloat16] * (2 if result == "data" else 1)}
    if op in ("convVerify", "convPrefill", "gatedRmsNorm") and result == "out":
        return rounded_to(inputs["x"].dtype)
    if options.get("activation") == "swiglu":
        return rounded_to(want.dtype)
    return {}


def narrowed_results(op: str, inputs: dict[str, Tensor], options: dict[str, object]) -> dict[str, str]:
    """The dtype of `out`, where the oracle keeps it wider than the product returns it."""
    if op in ("floatGemm", "w4a16Gemm", "moeExperts"):
        return {"out": str(options.get("outDtype", "bfloat16"))}
    if package_of(op) not in ("gdn-verify", "sdpa-d192", "paged-attention"):
        return {}
    source = next(inputs[name] for name in ("v", "x", "out", "q") if name in inputs)
    return {"out": "bfloat16" if source.dtype.itemsize == 1 else str(source.dtype).removeprefix("torch.")}


def write_case(
    folder: Path, name: str, why: str, op: str, inputs: dict[str, Tensor], subfolder: str = "cases", **options: object
) -> None:
    wanted = evaluate(op, inputs, options)
    rules = {result: rule_for(op, result, want, inputs, options) for result, want in wanted.items()}
    tensors = {**inputs, **{f"want.{result}": want for result, want in wanted.items()}}
    path = folder / package_of(op) / "test" / subfolder / f"{name}.safetensors"
    path.parent.mkdir(parents=True, exist_ok=True)
    metadata = {
        "op": op,
        "options": json.dumps(options),
        "compare": json.dumps(rules),
        "why": why,
        "outDtypes": json.dumps(narrowed_results(op, inputs, options)),
    }
    save_file({key: tensor.contiguous().clone() for key, tensor in tensors.items()}, path, metadata)
    path.chmod(0o644)
