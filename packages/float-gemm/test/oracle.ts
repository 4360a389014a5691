import { cpu } from "@warpfuse/testing";

async function dequantized(matrix, scale, rowsInBlock) {
  const values = new Float64Array(await matrix.toArray());
  const scales = await scale?.toArray();
  if (!scales) return values;
  const depth = matrix.shape[1];
  const across = scale.shape[1] ?? 1;
  const down = scales.length === matrix.shape[0] * across ? 1 : scales.length === 1 ? Infinity : rowsInBlock;
  const width = depth / across;
  for (let first = 0; first < values.length; first += width) {
    const factor = scales[Math.floor(first / depth / down) * across + (first % depth) / width];
    for (let i = first; i < first + width; i++) values[i] *= factor;
  }
  return values;
}

function dot(x, xFirst, w, wFirst, length) {
  let sum = 0;
  for (let i = 0; i < length; i++) sum += x[xFirst + i] * w[wFirst + i];
  return sum;
}

/** floatGemm of a matrix `a`, in FP64 and in the plainest way. */
export async function oracle({ a, aScale, weight, weightScale, ...others }, { activation = "none" } = {}) {
  const x = await dequantized(a, aScale, 1);
  const w = await dequantized(weight, weightScale, 128);
  const [bias, gate, residual] = await Promise.all(["bias", "gate", "residual"].map((it) => others[it]?.toArray()));
  const [m, k] = a.shape;
  const n = weight.shape[0] / (activation === "swiglu" ? 2 : 1);
  const linear = (row, column) => (bias?.[column] ?? 0) + dot(x, row * k, w, column * k, k);
  const values = new Float64Array(m * n).map((_, i) => {
    const row = Math.floor(i / n);
    const column = i % n;
    const y = linear(row, column);
    if (activation === "swiglu") return (y * linear(row, n + column)) / (1 + Math.exp(-y));
    if (activation === "gelu") return 0.5 * y * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (y + 0.044715 * y ** 3)));
    return (residual?.[i] ?? 0) + (gate?.[column] ?? 1) * y;
  });
  return cpu.tensor(values, [m, n], "float64");
}
