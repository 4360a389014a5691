import type { Tensor } from "@warpfuse/core";
import { ceilDiv, mapTensors, type Workload } from "@warpfuse/core/kit";
import { pagedAttention } from "./index.ts";

/** `b` sequences, each with `rows` new tokens among its `keys`. */
type Shape = { b: number; rows: number; keys: number; pageSize?: number; fp8?: boolean };

// Qwen3.5-27B's heads.
const HEADS = 24;
const KEY_HEADS = 4;
const SIZE = 256;
const PAGE_SIZE = 64;

/** A prime, so that stepping by it visits every page once, out of order. */
const PAGE_STEP = 7919;

const workload: Workload<Shape> = {
  op: pagedAttention,
  demo: { model: "Qwen3.5", cuda: { b: 16, rows: 4, keys: 4096 }, cpu: { b: 1, rows: 4, keys: 128 } },
  bytes: ({ b, rows, keys, fp8 }) => 2 * b * (keys * KEY_HEADS * (fp8 ? SIZE + 4 : 2 * SIZE) + rows * HEADS * 2 * SIZE),

  make(device, { b, rows, keys, pageSize = PAGE_SIZE, fp8 }, seed) {
    const pages = b * ceilDiv(keys, pageSize);
    const indices = (length: number, at: (i: number) => number): Tensor =>
      device.tensor(
        new Int32Array(length).map((_, i) => at(i)),
        [length],
        "int32",
      );
    function cache(own: number): Tensor {
      const values = device.randn([pages, pageSize, KEY_HEADS, SIZE], "bfloat16", { seed: own });
      return fp8 ? values.cast("float8_e4m3fn") : values;
    }
    const scales = (): Tensor => device.empty([pages, KEY_HEADS, pageSize], "float32").fill(0.9).permute(0, 2, 1);
    const inputs = {
      q: device.randn([b * rows, HEADS, SIZE], "bfloat16", { seed }),
      kCache: cache(seed + 1),
      vCache: cache(seed + 2),
      ...(fp8 && { kScale: scales(), vScale: scales() }),
      pageTable: indices(pages, (i) => (i * PAGE_STEP) % pages).reshape([b, -1]),
      seqlensKv: indices(b, () => keys),
      cuSeqlensQ: indices(b + 1, (n) => n * rows),
    };
    return { inputs };
  },

  /** The first token of the first sequence on the first KV head, and the last of the last on the last. */
  excerpts({ inputs: { q, pageTable, seqlensKv, cuSeqlensQ, ...caches } }, { b, rows, keys }) {
    const group = HEADS / KEY_HEADS;
    const corners = [
      { n: 0, token: 0, head: 0, seen: keys - rows + 1 },
      { n: b - 1, token: b * rows - 1, head: KEY_HEADS - 1, seen: keys },
    ];
    return corners.map(({ n, token, head, seen }) => {
      const own = (rowsOfHeads: Tensor): Tensor => rowsOfHeads.narrow(0, token, 1).narrow(1, head * group, group);
      return {
        inputs: {
          q: own(q),
          ...mapTensors(caches, (it) => it.narrow(2, head, 1)),
          pageTable: pageTable.narrow(0, n, 1),
          seqlensKv: q.device.tensor([seen], [1], "int32"),
          cuSeqlensQ: q.device.tensor([0, 1], [2], "int32"),
        },
        pick: ({ out, lse }) => ({ out: own(out), lse: own(lse.permute(1, 0)).permute(1, 0) }),
        tolerances: { out: { rowError: 8e-3 }, lse: { absError: 1e-3 } },
      };
    });
  },
};

export const workloads: readonly Workload[] = [workload];
