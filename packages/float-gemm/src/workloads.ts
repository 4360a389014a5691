import type { Tensor } from "@warpfuse/core";
import { ceilDiv, SCALE_BLOCK, type Workload } from "@warpfuse/core/kit";
import { FP8 } from "./contract.ts";
import { floatGemm } from "./floatGemm.ts";

type GemmShape = { m: number; n: number; k: number; form: "bfloat16" | "row" | "block" };

const EXCERPT = 24;

const gemm: Workload<GemmShape> = {
  op: floatGemm,
  demo: {
    model: "Qwen3.5",
    cuda: { m: 4096, n: 16384, k: 5120, form: "block" },
    cpu: { m: 32, n: 256, k: 256, form: "block" },
  },
  bytes: ({ m, n, k, form }) => (m + n) * k * (form === "bfloat16" ? 2 : 1) + 2 * m * n,
  operations: ({ m, n, k }) => 2 * m * n * k,

  make(device, { m, n, k, form }, seed) {
    const [dtype, std] = form === "bfloat16" ? ([form, 1] as const) : ([FP8, 100] as const);
    const [a, weight] = [m, n].map((rows, i) => device.randn([rows, k], dtype, { seed: seed + i, std }));
    const across = form === "block" ? [k / SCALE_BLOCK] : [];
    const [aScale, weightScale] = [m, form === "block" ? ceilDiv(n, SCALE_BLOCK) : n].map((rows, i) =>
      device.randn([rows, ...across], "float32", { seed: seed + 2 + i, std: 0.01 }),
    );
    return { inputs: { a, weight, ...(dtype === FP8 && { aScale, weightScale }) } };
  },

  // The result's first and last corner.
  excerpts: ({ inputs: { a, weight, aScale, weightScale } }, { m, n, form }) =>
    [0, 1].map((end) => {
      const rows = Math.min(m, EXCERPT);
      const blocks = ceilDiv(n, SCALE_BLOCK);
      const first = end * (blocks - 1) * SCALE_BLOCK;
      const rowsOf = (it: Tensor): Tensor => it.narrow(0, end * (m - rows), rows);
      const columnsOf = (it: Tensor, dim = 0): Tensor => it.narrow(dim, first, Math.min(SCALE_BLOCK, n - first));
      const scales = aScale && {
        aScale: rowsOf(aScale),
        weightScale: form === "block" ? weightScale.narrow(0, first / SCALE_BLOCK, 1) : columnsOf(weightScale),
      };
      return {
        inputs: { a: rowsOf(a), weight: columnsOf(weight), ...scales },
        pick: ({ out }) => ({ out: columnsOf(rowsOf(out), 1) }),
        tolerances: { out: { rowError: 6e-3 } },
      };
    }),
};

export const workloads: readonly Workload[] = [gemm];
