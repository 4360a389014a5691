import type { Tensor } from "@warpfuse/core";
import { SCALE_BLOCK, type Workload } from "@warpfuse/core/kit";
import { moeExperts } from "./moeExperts.ts";
import { moeRoute } from "./moeRoute.ts";

/** The sizes are by default those of Qwen3.5-35B-A3B's routed experts. */
type ExpertsShape = { tokens: number; experts?: number; width?: number; inner?: number };

const SIZES = { experts: 256, width: 2048, inner: 512 };
const TOP_K = 8;
const EXCERPT_TOKENS = 2;

function weightsPerExpert(shape: ExpertsShape): number {
  const { width, inner } = { ...SIZES, ...shape };
  return 3 * width * inner;
}

const experts: Workload<ExpertsShape> = {
  op: moeExperts,
  demo: { model: "Qwen3.5 MoE", cuda: { tokens: 4 }, cpu: { tokens: 4, experts: 8, width: 128, inner: 128 } },
  operations: (shape) => 2 * shape.tokens * TOP_K * weightsPerExpert(shape),

  // The experts that even routing is expected to choose.
  bytes(shape) {
    const { tokens, experts, width } = { ...SIZES, ...shape };
    const chosen = experts * (1 - (1 - TOP_K / experts) ** tokens);
    return Math.round(chosen * weightsPerExpert(shape)) + 4 * tokens * width;
  },

  make(device, shape, seed) {
    const { tokens, experts, width, inner } = { ...SIZES, ...shape };
    const codes = (rows: number, depth: number, offset: number): Tensor =>
      device.randn([experts, rows, depth], "float8_e4m3fn", { seed: seed + offset });
    const scales = (rows: number, depth: number, offset: number): Tensor =>
      device.randn([experts, rows / SCALE_BLOCK, depth / SCALE_BLOCK], "float32", {
        seed: seed + offset,
        std: depth ** -0.5,
      });
    const logits = device.randn([tokens, experts], "float32", { seed: seed + 1 });
    return {
      inputs: {
        x: device.randn([tokens, width], "bfloat16", { seed }),
        ...moeRoute({ logits }, { topK: TOP_K }),
        gateUp: codes(2 * inner, width, 2),
        down: codes(width, inner, 3),
        gateUpScale: scales(2 * inner, width, 4),
        downScale: scales(width, inner, 5),
      },
    };
  },

  // The last tokens. Hopper's grouped GEMM rounds activations to FP8, and the CPU does not.
  excerpts({ inputs }, { tokens }) {
    const count = Math.min(tokens, EXCERPT_TOKENS);
    const last = (it: Tensor): Tensor => it.narrow(0, tokens - count, count);
    const rowError = moeExperts.plan(inputs as never).program === "hopper" ? 7e-2 : 1e-2;
    return [
      {
        inputs: { ...inputs, x: last(inputs.x), ids: last(inputs.ids), weights: last(inputs.weights) },
        pick: ({ out }) => ({ out: last(out) }),
        tolerances: { out: { rowError } },
      },
    ];
  },
};

export const workloads: readonly Workload[] = [experts];
