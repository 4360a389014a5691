import { scope, type Tensor } from "@warpfuse/core";
import type { Workload } from "@warpfuse/core/kit";
import { quantizeW4 } from "./quantizeW4.ts";
import { w4a16Gemm } from "./w4a16Gemm.ts";

type GemmShape = { m: number; n: number; k: number };

const GROUP = 128;
const EXCERPT_ROWS = 24;
const EXCERPT_COLUMNS = 160;

const gemm: Workload<GemmShape> = {
  op: w4a16Gemm,
  demo: { model: "Qwen3.5", cuda: { m: 4, n: 34816, k: 5120 }, cpu: { m: 4, n: 256, k: 256 } },
  bytes: ({ m, n, k }) => n * k * (1 / 2 + 2 / GROUP) + 2 * m * (n + k),
  operations: ({ m, n, k }) => 2 * m * n * k,

  make(device, { m, n, k }, seed) {
    const { weight, scales } = scope(() =>
      quantizeW4({ weight: device.randn([n, k], "bfloat16", { seed: seed + 1, std: 0.02 }) }, { group: GROUP }),
    );
    return { inputs: { a: device.randn([m, k], "bfloat16", { seed }), weight, scales } };
  },

  // The result's first and last corner.
  excerpts: ({ inputs: { a, weight, scales } }, { m, n }) =>
    [0, 1].map((end) => {
      const rows = Math.min(m, EXCERPT_ROWS);
      const columns = Math.min(n, EXCERPT_COLUMNS);
      const rowsOf = (it: Tensor): Tensor => it.narrow(0, end * (m - rows), rows);
      const columnsOf = (it: Tensor, dim = 0): Tensor => it.narrow(dim, end * (n - columns), columns);
      return {
        inputs: { a: rowsOf(a), weight: columnsOf(weight), scales: columnsOf(scales) },
        pick: ({ out }) => ({ out: columnsOf(rowsOf(out), 1) }),
        tolerances: { out: { rowError: 6e-3 } },
      };
    }),
};

export const workloads: readonly Workload[] = [gemm];
