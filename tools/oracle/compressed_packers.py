"""Rounds and packs weights with compressed-tensors' own code."""

from collections.abc import Callable
from typing import Any

from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.quantization import QuantizationConfig, QuantizationScheme, preset_name_to_scheme
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from torch import Tensor

# From floats to the stored tensors, and the weight that they stand for.
Packer = Callable[[Tensor], tuple[dict[str, Tensor], Tensor]]


def scheme_of(preset: str, form: str, **weights: object) -> QuantizationScheme:
    scheme = preset_name_to_scheme(preset, ["Linear"]).model_dump()
    return QuantizationScheme.model_validate(scheme | {"format": form, "weights": scheme["weights"] | weights})


def compressed(scheme: QuantizationScheme) -> Packer:
    def pack(floats: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        weight, args = floats.bfloat16(), scheme.weights
        by_group = weight.view(len(weight), -1, args.group_size or weight.shape[1])
        state = {"weight": weight}
        if args.strategy == "tensor_group":
            state["weight_global_scale"] = generate_gparam(weight.min(), weight.max())
        overall = state.get("weight_global_scale")
        scales, zeros = calculate_qparams(by_group.amin(2), by_group.amax(2), args, overall)
        state |= {"weight_scale": scales} | ({} if args.symmetric else {"weight_zero_point": zeros})
        compressor = BaseCompressor.get_value_from_registry(scheme.format)
        packed = compressor.compress(state, scheme)
        return packed, compressor.decompress(packed, scheme)["weight"].float()

    return pack


def compressed_case(layers: dict[str, QuantizationScheme]) -> tuple[dict[str, Any], dict[str, Packer]]:
    groups = {
        f"group_{i}": it.model_copy(update={"targets": [f"re:.*{name}.*"]})
        for i, (name, it) in enumerate(layers.items())
    }
    form = "mixed-precision" if len({it.format for it in layers.values()}) > 1 else groups["group_0"].format
    config = QuantizationConfig(config_groups=groups, format=form, quantization_status="compressed")
    return config.model_dump(mode="json"), {name: compressed(it) for name, it in layers.items()}
