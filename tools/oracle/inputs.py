"""Random inputs for each operation."""

import torch
from torch import Tensor

BF16, FP16, FP32 = torch.bfloat16, torch.float16, torch.float32


def randn(*shape: int, dtype: torch.dtype = BF16) -> Tensor:
    return torch.randn(shape).to(dtype)


def ints(values: list) -> Tensor:
    return torch.tensor(values, dtype=torch.int32)


def every_encoding(dtype: torch.dtype) -> Tensor:
    return torch.arange(65536).to(torch.int16).view(dtype)


def block_scaled(rows: int, columns: int) -> Tensor:
    """Normals times a power of two from 2^-8 to 2^8, one for each 32 columns."""
    factors = 2.0 ** torch.randint(-8, 9, (rows, columns // 32, 1))
    return (torch.randn(rows, columns // 32, 32) * factors).flatten(1).to(BF16)


def gdn(
    tokens: int,
    slots: list,
    accepted: list,
    heads: tuple[int, int] = (1, 2),
    dims: tuple[int, int] = (64, 32),
    pool: int = 8,
    dtype: torch.dtype = BF16,
    state_dtype: torch.dtype = FP32,
) -> dict[str, Tensor]:
    (hk, hv), (dk, dv) = heads, dims
    activations = {"q": (hk, dk), "k": (hk, dk), "v": (hv, dv), "a": (hv,), "b": (hv,)}
    return {
        **{name: randn(tokens, *shape, dtype=dtype) for name, shape in activations.items()},
        "aLog": torch.randn(hv) - 2,
        "dtBias": torch.randn(hv),
        "slots": ints(slots),
        "accepted": ints(accepted),
        "state": (torch.randn(pool, hv, dk, dv) / 4).to(state_dtype),
    }


def gdn_step(lengths: list[int], heads: tuple[int, int], dims: tuple[int, int], depth: int) -> dict[str, Tensor]:
    """For all of gdnStep's stages, with a slot for each sequence."""
    (hk, hv), (dk, dv), tokens, batch = heads, dims, sum(lengths), len(lengths)
    channels = 2 * hk * dk + hv * dv
    plain = gdn(tokens, list(range(batch)), [], heads, dims, pool=batch)
    return {
        **{name: tensor for name, tensor in plain.items() if name not in ("a", "b", "accepted")},
        "cuSeqlens": ints([sum(lengths[:n]) for n in range(batch + 1)]),
        "hidden": randn(tokens, depth),
        "baWeight": randn(2 * hv, depth) / depth**0.5,
        "convWeight": randn(channels, 4),
        "convBias": randn(channels),
        "convState": torch.nn.functional.pad(randn(batch, channels, 3), (0, 7)),
        "gate": randn(tokens, hv, dv),
        "normWeight": randn(dv),
    }


def gemm(m: int, n: int, k: int) -> dict[str, Tensor]:
    a, weight = (torch.randint(-128, 128, (rows, k), dtype=torch.int8) for rows in (m, n))
    return {"a": a, "aScale": torch.rand(m) / 50, "weight": weight, "weightScale": torch.rand(n) / 500}


def float_operands(form: str, m: int, n: int, k: int) -> dict[str, Tensor]:
    """Products are of size 1. `form` is "bfloat16", "float16", or for FP8 "row" or "block"."""
    if form in ("bfloat16", "float16"):
        dtype = getattr(torch, form)
        return {"a": randn(m, k, dtype=dtype), "weight": randn(n, k, dtype=dtype) / k**0.5}
    a, weight = ((torch.randn(rows, k) * 100).clamp(-448, 448).to(torch.float8_e4m3fn) for rows in (m, n))
    shapes = [(m,), (n,)] if form == "row" else [(m, k // 128), (-(-n // 128), k // 128)]
    a_scale, weight_scale = ((torch.rand(shape) + 0.5) / 100 for shape in shapes)
    return {"a": a, "aScale": a_scale, "weight": weight, "weightScale": weight_scale / k**0.5}


def attention(
    q: tuple[int, ...], kv: tuple[int, ...], dims: tuple[int, int] = (192, 128), dtype: torch.dtype = BF16
) -> dict[str, Tensor]:
    """`q` and `kv` are the shapes without the head dimension."""
    return {
        "q": randn(*q, dims[0], dtype=dtype),
        "k": randn(*kv, dims[0], dtype=dtype),
        "v": randn(*kv, dims[1], dtype=dtype),
    }


def per_tensor_fp8(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    scales = {name: x.float().abs().amax()[None] / 448 for name, x in tensors.items()}
    codes = {name: (x.float() / scales[name]).clamp(-448, 448).to(torch.float8_e4m3fn) for name, x in tensors.items()}
    return {**codes, **{f"{name}Scale": scale for name, scale in scales.items()}}


def block_fp8(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """MXFP8 attention inputs: blocks run along the head dimension for q and k, along the sequence for v."""
    result = {}
    for name, x in tensors.items():
        shape, axis = list(x.shape), 1 if name == "v" else 3
        shape[axis] = -(-shape[axis] // 32)
        result[name] = (x.float() * 64).clamp(-448, 448).to(torch.float8_e4m3fn)
        result[f"{name}Scale"] = torch.randint(119, 123, shape, dtype=torch.uint8).view(torch.float8_e8m0fnu)
    return result


def paged(
    lengths: list[tuple[int, int]], heads: tuple[int, int], size: int, page_size: int = 16, dtype: torch.dtype = BF16
) -> dict[str, Tensor]:
    """For (new tokens, keys) of each sequence. Pages are shuffled; unused rows are NaN, and unused entries huge."""
    counts = [-(-keys // page_size) for _, keys in lengths]
    caches = torch.full((2, sum(counts) + 1, page_size, heads[1], size), torch.nan, dtype=dtype)
    table = torch.full((len(lengths), max(counts) + 1), 2**31 - 1, dtype=torch.int32)
    for row, pages, (_, keys) in zip(table, torch.randperm(sum(counts)).split(counts), lengths, strict=True):
        row[: len(pages)] = pages
        own = torch.arange(keys)
        caches[:, pages[own // page_size], own % page_size] = randn(2, keys, heads[1], size, dtype=dtype)
    tokens = ints([0, *(new for new, _ in lengths)]).cumsum(0).int()
    return {
        "q": randn(int(tokens[-1]), heads[0], size, dtype=dtype),
        "kCache": caches[0].clone(),
        "vCache": caches[1].clone(),
        "pageTable": table,
        "seqlensKv": ints([keys for _, keys in lengths]),
        "cuSeqlensQ": tokens,
    }


def four_bit_operands(form: str, m: int, n: int, k: int, group: int, dtype: torch.dtype = BF16) -> dict[str, Tensor]:
    """Products are of size 1 or so. `form` is "symmetric", "zeros" (with FP16 scales), "nvfp4" or "mxfp4"."""
    sizes = torch.rand(n, -(-k // group)) + 0.5
    inputs = {"a": randn(m, k, dtype=dtype), "weight": torch.randint(256, (n, k // 2), dtype=torch.uint8)}
    step = 0.25 / k**0.5
    if form == "nvfp4":
        return {**inputs, "scales": (sizes * 200).to(torch.float8_e4m3fn), "rowScale": torch.full((n,), step / 200)}
    if form == "zeros":
        return {**inputs, "scales": (sizes * step).half(), "zeros": torch.randint(16, sizes.shape, dtype=torch.uint8)}
    return {**inputs, "scales": (sizes * step).to(torch.float8_e8m0fnu if form == "mxfp4" else BF16)}


def expert_operands(form: str, tokens: int, top_k: int, experts: int, width: int, inner: int) -> dict[str, Tensor]:
    """moeExperts' inputs, evenly routed. `form` is "bf16", "fp8" (blocks), "fp8-rows" or that of a four-bit weight."""
    weights, ids = torch.rand(tokens, experts).topk(top_k)
    operands = {"x": randn(tokens, width), "ids": ids.int(), "weights": weights}
    for name, rows, depth in (("gateUp", 2 * inner, width), ("down", width, inner)):
        if form == "bf16":
            operands[name] = randn(experts, rows, depth) * depth**-0.5
            continue
        if not form.startswith("fp8"):
            packed = four_bit_operands(form, 0, experts * rows, depth, 16 if form == "nvfp4" else 32)
            roles = {"weight": "", "scales": "Scale", "zeros": "Zeros", "rowScale": "RowScale"}
            operands |= {
                name + it: packed[role].unflatten(0, (experts, rows)) for role, it in roles.items() if role in packed
            }
            continue
        operands[name] = (64 * randn(experts, rows, depth)).to(torch.float8_e4m3fn)
        blocks = (rows // 128, depth // 128) if form == "fp8" else (rows, 1)
        operands[f"{name}Scale"] = (0.5 + torch.rand(experts, *blocks)) * depth**-0.5 / 64
    return operands


def fp8_pages(inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    """The same call on FP8 caches. Unused rows have NaN for their codes and their scale."""
    result = dict(inputs)
    for name in "kv":
        cache = inputs[f"{name}Cache"].float()
        scale = cache.abs().amax(-1) / 448
        result[f"{name}Cache"] = (cache / scale[..., None]).to(torch.float8_e4m3fn)
        result[f"{name}Scale"] = scale
    return result
