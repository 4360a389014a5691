"""Writes each package's test/cases. Needs no GPU; from conda-forge: pytorch-cpu safetensors numpy."""

from functools import partial
from pathlib import Path

import torch
from case_file import evaluate, write_case
from inputs import (
    BF16,
    FP16,
    FP32,
    attention,
    block_fp8,
    block_scaled,
    every_encoding,
    expert_operands,
    float_operands,
    four_bit_operands,
    fp8_pages,
    gdn,
    gdn_step,
    gemm,
    ints,
    paged,
    per_tensor_fp8,
    randn,
)

case = partial(write_case, Path(__file__).parents[2] / "packages")


def gelu_cat() -> None:
    for name, dtype in (("bf16", BF16), ("fp16", FP16)):
        case(
            f"every-{name}",
            "all 65,536 encodings",
            "geluCat",
            {"attention": randn(256, 8, dtype=dtype), "mlp": every_encoding(dtype).view(256, 256)},
        )
    case(
        "odd-widths",
        "widths that no vector divides",
        "geluCat",
        {"attention": randn(2, 17, 5), "mlp": randn(2, 17, 63)},
    )
    case("no-rows", "an empty batch", "geluCat", {"attention": randn(0, 8), "mlp": randn(0, 24)})


def gdn_verify() -> None:
    table = [[4, 5, 6, 7], [0, 1, 2, 3]]
    case(
        "qwen-head",
        "real head size; the start slot is overwritten by the same call",
        "gdnVerify",
        gdn(4, [[0, 1, 2, 3]], [2], heads=(1, 1), dims=(128, 128), pool=4),
    )
    case(
        "grouped-heads",
        "value head j reads key head floor(j / 3); Dk differs from Dv",
        "gdnVerify",
        gdn(8, table, [1, 4], heads=(2, 6), dims=(32, 16)),
    )
    case("bf16-state", "the state is rounded between tokens", "gdnVerify", gdn(8, table, [3, 1], state_dtype=BF16))
    case(
        "variable-length",
        "an empty sequence; accepted above the present length; unused rows at the end",
        "gdnVerify",
        {**gdn(7, [table[0], [8, 8, 8, 8], table[1]], [4, 1, 2], pool=9), "cuSeqlens": ints([0, 2, 2, 5])},
    )
    case(
        "padding",
        "slot -1, accepted 0, accepted too large, slot past the pool, beside a live slot 0",
        "gdnVerify",
        gdn(10, [[-1, -1], [2, 3], [0, 1], [4, 5], [99, 99]], [1, 0, 1, 3, 2], pool=6),
    )
    extreme = gdn(4, [[0, 1, 2, 3]], [1], pool=4)
    extreme["a"][1], extreme["a"][2], extreme["k"][3], extreme["q"][0] = 100, -100, 0, 0
    case("extreme-gates", "softplus must not overflow; a zero q or k gives no NaN", "gdnVerify", extreme)
    conv = {
        "x": randn(12, 80),
        "weight": randn(80, 4),
        "state": randn(4, 80, 6),
        "slots": ints([2, -1, 0]),
        "accepted": ints([4, 1, 2]),
    }
    case("conv", "rolls back to the accepted token", "convVerify", conv)
    case(
        "conv-variable-length",
        "bias and short sequences",
        "convVerify",
        {**conv, "bias": randn(80), "cuSeqlens": ints([0, 1, 5, 8])},
    )
    case(
        "conv-guards",
        "accepted 0 and 5, an empty and a too long sequence",
        "convVerify",
        {
            **conv,
            "state": randn(5, 80, 6),
            "slots": ints([0, 1, 2, 3, 4]),
            "accepted": ints([0, 5, 2, 1, 3]),
            "cuSeqlens": ints([0, 2, 4, 4, 9, 12]),
        },
    )
    guards = gdn(9, [[0, -1, 9], [2, 3, 4], [5, 5, 5]], [1, 2, 1], pool=6, dtype=FP16)
    guards["q"][0] *= 1e-4
    guards["k"][1] *= 1e-4
    case(
        "guards",
        "bad write slots, a too long sequence, int64, FP16, a scale, tiny q and k",
        "gdnVerify",
        {
            **guards,
            "slots": guards["slots"].long(),
            "accepted": guards["accepted"].long(),
            "cuSeqlens": ints([0, 3, 7, 9]),
        },
        scale=0.5,
    )
    case("bf16-wide", "width 8", "gdnVerify", gdn(8, [list(range(8))], [5], state_dtype=BF16))
    prompts = {"slots": ints([2, -1, 0, 1]), "cuSeqlens": ints([0, 37, 39, 41, 41])}
    prefill = {name: tensor for name, tensor in gdn(42, [], [], pool=3).items() if name != "accepted"}
    case("prefill", "a long prompt, padding, a short and an empty one", "gdnPrefill", {**prefill, **prompts})
    case(
        "conv-prefill",
        "the same prompts",
        "convPrefill",
        {"x": randn(42, 80), "weight": conv["weight"], "state": randn(3, 80, 6), **prompts},
    )
    case(
        "norm-eps",
        "tiny rows",
        "gatedRmsNorm",
        {"x": randn(4, 128) * 1e-3, "gate": randn(4, 128), "weight": randn(128)},
        eps=1e-5,
    )
    case(
        "gated-norm",
        "one rounding",
        "gatedRmsNorm",
        {"x": randn(5, 3, 128), "gate": randn(5, 3, 128) * 8, "weight": randn(128)},
    )


def gdn_steps() -> None:
    inputs = gdn_step([40], heads=(2, 4), dims=(32, 16), depth=72)
    case("steps", "a text that the test cuts into steps", "gdnStep", inputs, subfolder="texts")


def swiglu_mxfp8() -> None:
    for layout in ("rowwise", "colwise", "both"):
        x, grad = block_scaled(128, 256), block_scaled(128, 128)
        case(f"forward-{layout}", "block-scaled input", "swigluMxfp8", {"x": x}, layout=layout)
        case(f"backward-{layout}", "block-scaled input", "swigluMxfp8Backward", {"x": x, "grad": grad}, layout=layout)
    case(
        "ragged",
        "partial tiles; the scale padding is zero",
        "swigluMxfp8Backward",
        {"x": randn(45, 192), "grad": randn(45, 96)},
        layout="both",
    )
    x = randn(6, 64)
    x[0, :32], x[1, :32], x[2, :32], x[3, 32:], x[4, 0], x[5, 40] = -87.5, -88.5, -89, -0.0, torch.inf, torch.nan
    case("special-values", "subnormal sigmoid, zero block, signed zero, Inf, NaN", "swigluMxfp8", {"x": x})
    x = torch.randn(4, 32)
    x[0] *= 1e-37
    x[1, 0], x[2, 0], x[3, 0] = 512, 448, 3.5000002
    for rounding in ("rceil", "floor"):
        case(
            f"quantize-{rounding}",
            "a tiny block and maxima at the scale boundaries",
            "quantizeMxfp8",
            {"x": x},
            rounding=rounding,
            scaleLayout="linear",
        )
    case(
        "linear-both",
        "linear column scales",
        "quantizeMxfp8",
        {"x": randn(70, 64, dtype=FP16)},
        layout="both",
        scaleLayout="linear",
    )
    case("no-rows", "an empty batch", "swigluMxfp8", {"x": randn(0, 64)}, layout="both")
    torch.manual_seed(3)  # With this seed no byte of the next case depends on the last bits of ex2.
    x = block_scaled(161, 320)
    x[3, 5], x[40, 200] = torch.nan, torch.inf
    case(
        "tiles-floor",
        "2 x 2 scale tiles, saturation, NaN in columns",
        "swigluMxfp8",
        {"x": x},
        layout="both",
        rounding="floor",
    )
    blocks = evaluate("quantizeMxfp8", {"x": block_scaled(130, 160)}, {})
    case(
        "dequantize-swizzled",
        "2 x 2 scale tiles",
        "dequantizeMxfp8",
        {"data": blocks["rowData"], "scales": blocks["rowScales"]},
    )
    case(
        "dequantize",
        "scale 0 is 2^-127, 134 is 128, 255 is NaN",
        "dequantizeMxfp8",
        {
            "data": randn(1, 96, dtype=torch.float8_e4m3fn),
            "scales": torch.tensor([[0, 134, 255]], dtype=torch.uint8).view(torch.float8_e8m0fnu),
        },
    )


def int8_gemm_bias() -> None:
    for dtype in ("bfloat16", "float16", "float32"):
        case(
            f"bias-{dtype}",
            "partial tiles; the epilogue has no fused multiply-add",
            "int8Gemm",
            {**gemm(131, 136, 208), "bias": torch.randn(136)},
            outDtype=dtype,
        )
    case("one-row", "M = 1 with a BF16 bias", "int8Gemm", {**gemm(1, 64, 1024), "bias": randn(64)})
    case("odd-sizes", "N and K that no vector divides", "int8Gemm", {**gemm(3, 15, 25), "bias": torch.randn(15)})
    zero = gemm(2, 16, 32)
    zero["a"][0], zero["weightScale"][::2] = 0, -1
    case("signed-zero", "without bias, -0 stays -0", "int8Gemm", zero, outDtype="float32")
    case(
        "int4",
        "two signed weights a byte, with bias",
        "int8Gemm",
        {**gemm(33, 128, 128), "a": gemm(33, 1, 256)["a"], "bias": torch.randn(128)},
        weightFormat="int4",
    )
    case(
        "swiglu",
        "gate rows, then up rows, with bias",
        "int8Gemm",
        {**gemm(33, 256, 128), "bias": torch.randn(256)},
        activation="swiglu",
    )
    up = gemm(1, 128, 128)
    case(
        "swiglu-split",
        "gate and up in separate tensors",
        "int8Gemm",
        {**gemm(33, 128, 128), "upWeight": up["weight"], "upWeightScale": up["weightScale"]},
        activation="swiglu",
        outDtype="float32",
    )
    x = randn(6, 512, dtype=FP16)
    x[0], x[1], x[2, 7], x[3, 9], x[4] = 0, x[1] * 1e-6, torch.inf, torch.nan, x[4].sign() * 60000
    case("quantize", "zero, tiny, Inf, NaN and huge rows", "quantizeInt8", {"x": x})
    case("quantize-rotated", "the same rows after ConvRot", "quantizeInt8", {"x": x}, rotate=256)
    large = {
        name: torch.randint(90, 128, shape, dtype=torch.int8)
        for name, shape in (("a", (2, 2, 4096)), ("weight", (16, 4096)))
    }
    case(
        "large-sums",
        "sums pass 2^24; leading axes; one weight scale",
        "int8Gemm",
        {**large, "aScale": torch.rand(2, 2) / 50, "weightScale": torch.rand(1) / 500, "bias": torch.randn(16) * 100},
        outDtype="float32",
    )
    case(
        "int4-fp32",
        "FP32 shows a fused multiply-add",
        "int8Gemm",
        {**gemm(33, 32, 32), "a": gemm(33, 1, 64)["a"], "bias": torch.randn(32)},
        weightFormat="int4",
        outDtype="float32",
    )
    up = gemm(1, 32, 64)
    case(
        "up-bias",
        "a bias on each half",
        "int8Gemm",
        {
            **gemm(5, 32, 64),
            "bias": torch.randn(32),
            "upWeight": up["weight"],
            "upWeightScale": up["weightScale"][:, None],
            "upBias": torch.randn(32),
        },
        activation="swiglu",
    )
    x = (torch.arange(128) - 63.5) * torch.cat([torch.tensor([[1], [1e-35]]), torch.rand(62, 1) + 0.5])
    x[:, 0] *= 2
    case("quantize-ties", "ties and near ties; a row under 2^-100", "quantizeInt8", {"x": x})
    case("quantize-fp32", "FP32 input, group 64", "quantizeInt8", {"x": randn(2, 5, 192, dtype=FP32)}, rotate=64)


def sdpa_d192() -> None:
    case("causal", "one row past a tile", "sdpa", attention((1, 129, 1), (1, 129, 1)), causal=True)
    case("grouped-fp16", "no mask, grouped heads", "sdpa", attention((2, 5, 4), (2, 37, 2), dtype=FP16))
    case(
        "d128",
        "head size 128",
        "sdpa",
        attention((1, 20, 2), (1, 70, 2), dims=(128, 128)),
        causal=True,
        align="top-left",
    )
    case(
        "keyless-rows",
        "bottom-right with more queries than keys",
        "sdpa",
        attention((1, 5, 1), (1, 2, 1)),
        causal=True,
        align="bottom-right",
    )
    case("window", "two keys in view", "sdpa", attention((1, 8, 1), (1, 8, 1)), causal=True, window={"left": 1})
    padded = {**attention((3, 4, 2), (3, 40, 1)), "seqlensQ": ints([4, 2, 3]), "seqlensKv": ints([1, 33, 0])}
    for n, length in enumerate((1, 33, 0)):
        padded["k"][n, length:], padded["v"][n, length:] = torch.nan, torch.nan
    case("nan-padding", "NaN past the run-time length must not reach the output", "sdpa", padded)
    case(
        "extreme-sinks",
        "a very low sink, also on keyless rows",
        "sdpa",
        {**padded, "sinks": torch.tensor([-120.0, 4.0])},
    )
    case(
        "packed",
        "THD with an empty sequence on each side",
        "sdpa",
        {
            **attention((30, 2), (90, 1)),
            "cuSeqlensQ": ints([0, 7, 7, 27, 30]),
            "cuSeqlensKv": ints([0, 70, 75, 90, 90]),
        },
        causal=True,
        align="bottom-right",
    )
    case(
        "split-sink",
        "the sink counts once, and the window empties the first split",
        "sdpa",
        {**attention((1, 2, 1), (1, 400, 1)), "sinks": torch.tensor([5.0])},
        causal=True,
        align="bottom-right",
        window={"left": 200},
        config={"splits": 4},
    )
    low = attention((1, 1, 1), (1, 1, 1))
    low["q"][:], low["k"][:] = 32, -16
    case("very-low-score", "a finite mask value would beat this score", "sdpa", low, scale=1.0)
    shared = attention((1, 33, 2), (1, 33, 2))
    case(
        "shared-rope-key",
        "the last 64 key columns come from one head",
        "sdpa",
        {**shared, "k": shared["k"][..., :128], "kRope": randn(1, 33, 1, 64)},
        causal=True,
    )
    for name, dtype in (("bf16", BF16), ("fp16", FP16)):
        growing = attention((1, 4, 1), (1, 300, 1), dtype=dtype)
        growing["k"] *= torch.linspace(0.2, 8, 300).view(1, -1, 1, 1).to(dtype)
        case(f"growing-{name}", "the maximum grows from tile to tile", "sdpa", growing)
    case(
        "two-sided",
        "a right bound; alignment from run-time lengths; kRope in a batch; a length past S",
        "sdpa",
        {
            **attention((3, 9, 2), (3, 20, 1)),
            "k": randn(3, 20, 1, 128),
            "kRope": randn(3, 20, 1, 64),
            "seqlensQ": ints([9, 5, 9]),
            "seqlensKv": ints([25, 11, 13]),
        },
        window={"left": 3, "right": 2},
        align="bottom-right",
    )
    parts = {
        "out": randn(2, 5, 3, 128),
        "lse": torch.randn(2, 3, 5) * 40,
        "otherOut": randn(2, 5, 3, 128),
        "otherLse": torch.randn(2, 3, 5) * 40,
    }
    parts["lse"][0, :, :2], parts["otherLse"][0, :, 1:3], parts["otherLse"][1] = (
        -torch.inf,
        -torch.inf,
        parts["lse"][1] + 1,
    )
    case("merge", "one side or both without keys", "mergeAttention", parts)
    rope = per_tensor_fp8(attention((1, 4, 2), (1, 20, 1)))
    case(
        "fp8-rope-sink",
        "kRope shares kScale",
        "sdpa",
        {**rope, "k": rope["k"][..., :128], "kRope": rope["k"][..., 128:], "sinks": torch.tensor([3.0, 0.0])},
    )
    faint = {"q": torch.ones(1, 1, 1, 192), "k": torch.zeros(1, 256, 1, 192), "v": torch.ones(1, 256, 1, 128)}
    faint["k"][0, [0, 255]], faint["v"][0, [0, 255]] = 0.55, 0
    case("fp8-small-weights", "weights below 2^-10 must survive", "sdpa", per_tensor_fp8(faint))
    case("mxfp8-batch", "scales of the second sequence", "sdpa", block_fp8(attention((2, 4, 1), (2, 40, 1))))
    case(
        "fp8",
        "per-tensor scales",
        "sdpa",
        per_tensor_fp8(attention((1, 40, 2), (1, 170, 1))),
        causal=True,
        align="bottom-right",
    )
    case("mxfp8", "block scales", "sdpa", block_fp8(attention((1, 40, 2), (1, 70, 1))))


def paged_attention() -> None:
    op = "pagedAttention"
    case("drafts", "Qwen3.5's group, with keys to split", op, paged([(4, 131), (1, 17)], (6, 1), 256))
    mixed = paged([(1, 200), (0, 0), (50, 50), (3, 33)], (6, 2), 64, dtype=FP16)
    case("mixed-fp16", "decoding, padding, a prompt and a draft", op, mixed, scale=0.2)
    case("chunk", "a chunk that ends one key past a page", op, paged([(70, 129)], (1, 1), 128, page_size=32))
    case("fp8-drafts", "an FP8 cache, with keys to split", op, fp8_pages(paged([(4, 99), (1, 9)], (6, 1), 256)))
    prompt = fp8_pages(paged([(40, 73), (1, 24)], (4, 2), 64, dtype=FP16))
    case("fp8-chunk-fp16", "an FP8 cache under a chunk", op, prompt)


def float_gemm() -> None:
    op = "floatGemm"
    case("bf16-gelu", "tanh GELU", op, {**float_operands("bfloat16", 35, 50, 77), "bias": randn(50)}, activation="gelu")
    gated = {**float_operands("float16", 5, 72, 96), "gate": torch.randn(72), "residual": randn(5, 72, dtype=FP16)}
    case("fp16-residual", "the gate also multiplies the bias", op, {**gated, "bias": randn(72)}, outDtype="float16")
    case("rows", "a scale for each row", op, float_operands("row", 33, 45, 80), outDtype="float32")
    blocks = float_operands("block", 3, 140, 256)
    case("blocks", "the last block of weight rows is ragged", op, blocks, outDtype="float32")
    weight_only = {"a": randn(3, 256), "weight": blocks["weight"], "weightScale": blocks["weightScale"]}
    case("weight-only", "BF16 activations", op, weight_only, outDtype="float32")
    case("blocks-swiglu", "up has blocks of its own", op, float_operands("block", 9, 256, 256), activation="swiglu")

    x = block_scaled(7, 256).float()
    x[0, :128], x[1, 5], x[2, 200], x[3] = -0.0, torch.inf, torch.nan, x[3] * 2.0**-120
    x[4] = torch.arange(256) - 128.0
    x[4, ::128] = 448
    case("quantize-rows", "zeros, Inf, NaN, tiny values and ties", "quantizeFp8", {"x": x})
    case("quantize-blocks", "a bad value spoils only its own block", "quantizeFp8", {"x": x.to(BF16)}, block=128)


def w4a16_gemm() -> None:
    op = "w4a16Gemm"
    symmetric = {**four_bit_operands("symmetric", 3, 38, 160, 128), "bias": randn(38)}
    case("symmetric-swiglu", "the last group is short", op, symmetric, activation="swiglu")
    ordered = {**four_bit_operands("zeros", 11, 24, 96, 32), "order": torch.randperm(96, dtype=torch.int32)}
    case("zeros-order", "GPTQ's g_idx, and FP16 scales with BF16 activations", op, ordered, outDtype="float32")
    case("nvfp4-gelu", "a global scale", op, four_bit_operands("nvfp4", 34, 17, 64, 16), activation="gelu")
    gated = {**four_bit_operands("mxfp4", 2, 24, 96, 32, FP16), "gate": randn(24), "residual": randn(2, 24, dtype=FP16)}
    case("mxfp4-residual", "FP16 activations", op, gated, outDtype="float16")

    weight = block_scaled(7, 160).float()
    weight[0, :64], weight[1, 5], weight[2, 150], weight[3] = -0.0, -torch.inf, torch.nan, 2.0**-120
    weight[4] = torch.arange(160) % 17 - 8.0
    case("quantize", "zeros, Inf, NaN, tiny values and equal extremes", "quantizeW4", {"weight": weight}, group=64)


def moe() -> None:
    logits = randn(7, 70)
    logits[0], logits[1, 40:], logits[2, 3], logits[3, 66], logits[4, 2:] = 0.5, 4.0, torch.nan, torch.inf, -torch.inf
    logits[5], logits[5, ::2] = 0.0, -0.0
    case("route-ties", "ties, both zeros, NaN and Inf", "moeRoute", {"logits": logits}, topK=8)
    gated = {"logits": 3 * randn(5, 9, dtype=FP32), "sharedGate": torch.tensor([-200, -1, 0, 2, 200], dtype=FP16)}
    case("route-shared", "a softmax over all, and a shared expert", "moeRoute", gated, topK=2, normalize=False)

    plain = {**expert_operands("bf16", 5, 3, 4, 40, 24), "shared": randn(5, 40)}
    plain["ids"] = ints([[0, 3, 4], [3, -1, 4], [-1, -1, -1], [1, 1, 0], [4, 0, 3]])
    case("bf16-shared", "padding, an expert twice, one with no token, and a shared one", "moeExperts", plain)
    case("fp8-rows", "a scale for each row", "moeExperts", expert_operands("fp8-rows", 9, 2, 3, 48, 16))
    case("fp8-blocks", "gate and up lie in different blocks", "moeExperts", expert_operands("fp8", 3, 1, 2, 128, 128))
    case("int4-zeros", "zero points, and FP16 scales", "moeExperts", expert_operands("zeros", 3, 2, 2, 64, 32))
    case("nvfp4", "a global scale", "moeExperts", expert_operands("nvfp4", 3, 2, 2, 32, 64))


if __name__ == "__main__":
    for write in (
        gelu_cat,
        gdn_verify,
        gdn_steps,
        swiglu_mxfp8,
        int8_gemm_bias,
        sdpa_d192,
        paged_attention,
        float_gemm,
        w4a16_gemm,
        moe,
    ):
        torch.manual_seed(0)
        write()
