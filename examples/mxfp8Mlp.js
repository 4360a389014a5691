// Quantises what an MLP's training step multiplies: its activations on the way forward, its gradients on the way back.
import { device } from "@warpfuse/core";
import { floatGemm } from "@warpfuse/float-gemm";
import { dequantizeMxfp8, quantizeMxfp8, swigluMxfp8, swigluMxfp8Backward } from "@warpfuse/swiglu-mxfp8";

const gpu = device();
const [tokens, width, hidden] = gpu.kind === "cuda" ? [4096, 7168, 2048] : [40, 32, 64];
const input = gpu.randn([tokens, width], "bfloat16", { seed: 1 });
const weight = gpu.randn([2 * hidden, width], "bfloat16", { seed: 2, std: width ** -0.5 });
const grad = gpu.randn([tokens, hidden], "bfloat16", { seed: 3 });

// Rows feed the next product, and columns the weight's gradient.
const x = floatGemm({ a: input, weight });
const quantized = {
  input: quantizeMxfp8({ x: input }, { layout: "both" }),
  activations: swigluMxfp8({ x }, { layout: "both" }),
  gradients: swigluMxfp8Backward({ x, grad }, { layout: "both" }),
};
for (const [name, { rowData, colData }] of Object.entries(quantized)) {
  console.log(`${name}: rows ${rowData.shape.join(" x ")}, columns ${colData.shape.join(" x ")}`);
}

const restored = await dequantizeMxfp8({ data: quantized.input.rowData, scales: quantized.input.rowScales }).toArray();
const squares = (await input.toArray()).reduce((sum, it, i) => sum + (it - restored[i]) ** 2, 0);
console.log(`the input's error: ${(100 * Math.sqrt(squares / restored.length)).toFixed(1)}%`);
