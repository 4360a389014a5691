// jointAttention at LongCat-Edit's size under sustained load, and the error of its 8 bits where channels stand out.
import { device, scope, type Tensor } from "../../packages/core/dist/index.js";
import { relativeError, timeSustained } from "../../packages/core/dist/kit.js";
import { rope, ropeTable } from "../../packages/ops/dist/index.js";
import { jointAttention, sdpa } from "../../packages/sdpa-d192/dist/index.js";
import { saveReport } from "./saveReport.ts";

const gpu = device();
const TOKENS = gpu.kind === "cuda" ? 9233 : 64;
const HEADS = 24;
const SIZE = 128;
const table = ropeTable(
  gpu,
  Array.from({ length: TOKENS }, (_, i) => i),
  { axes: [SIZE] },
);

/** Unit normals, but for four slowly turning channels, which `change` makes stand out. */
async function heads(seed: number, change = (it: number): number => it): Promise<Tensor<"bfloat16">> {
  const values = await gpu.randn([1, TOKENS, 1, SIZE], "float32", { seed }).toArray();
  return gpu.tensor(
    values.map((it, i) => (i % SIZE >= SIZE - 4 ? change(it) : it)),
    [1, TOKENS, 1, SIZE],
    "bfloat16",
  );
}

async function errorsWith(change?: (it: number) => number): Promise<Record<"own" | "plain", number>> {
  const [q, k] = await Promise.all([1, 2].map((seed) => heads(seed, change)));
  const norm = gpu.empty([SIZE], "float32").fill(1);
  const inputs = { q, k, v: await heads(3), ...table, qNorm: norm, kNorm: norm };
  const want = jointAttention(inputs);
  // All values are far within FP8's range, so a scale for each tensor would change nothing.
  const one = norm.narrow(0, 0, 1);
  const cast = (x: Tensor<"bfloat16">) => rope({ x, ...table, weight: norm }).cast("float8_e4m3fn");
  const { out } = sdpa({
    q: cast(q),
    k: cast(k),
    v: inputs.v.cast("float8_e4m3fn"),
    qScale: one,
    kScale: one,
    vScale: one,
  });
  return {
    own: 100 * (await relativeError(jointAttention(inputs, { precision: "fp8" }), want)),
    plain: 100 * (await relativeError(out, want)),
  };
}

const errors = {
  "Unit normals": await errorsWith(),
  "Four channels 20 times as large": await errorsWith((it) => 20 * it),
  "Four channels around 20": await errorsWith((it) => it + 20),
};
const [q, k, v] = [1, 2, 3].map((seed) => gpu.randn([1, TOKENS, HEADS, SIZE], "bfloat16", { seed }));
const qNorm = gpu.empty([SIZE], "float32").fill(1);
const microseconds = {} as Record<string, number>;
for (const precision of ["float", "fp8"] as const) {
  const call = (): void => scope(() => void jointAttention({ q, k, v, ...table, qNorm, kNorm: qNorm }, { precision }));
  microseconds[precision] = await timeSustained(gpu, [call]);
}
saveReport("joint-attention", gpu, { microseconds, errors });
