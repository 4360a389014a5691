import type { Workload } from "@warpfuse/core/kit";
import { geluCat } from "./index.ts";

// The widths of a Flux single-stream block.
const A = 3072;
const F = 12288;
const PROJECTION = 3 * A + F;
const EXCERPT_ROWS = 16;

const workload: Workload<{ tokens: number; inPlace?: boolean; sliced?: boolean }> = {
  op: geluCat,
  demo: { model: "Flux", cuda: { tokens: 4608 }, cpu: { tokens: 16 } },
  bytes: ({ tokens, inPlace }) => 4 * tokens * (inPlace ? F : A + F),

  make(device, { tokens, inPlace, sliced }, seed) {
    const width = sliced ? PROJECTION : F;
    const mlp = device.randn([tokens, width], "bfloat16", { seed }).narrow(1, width - F, F);
    const wide = device.randn([tokens, inPlace ? A + F : A], "bfloat16", { seed: seed + 1 });
    return { inputs: { attention: wide.narrow(1, 0, A), mlp }, options: inPlace ? { out: wide } : {} };
  },

  excerpts({ inputs: { attention, mlp } }, { tokens }) {
    const rows = Math.min(tokens, EXCERPT_ROWS);
    return [0, tokens - rows].map((first) => ({
      inputs: { attention: attention.narrow(0, first, rows), mlp: mlp.narrow(0, first, rows) },
      pick: ({ out }) => ({ out: out.narrow(0, first, rows) }),
    }));
  },
};

export const workloads: readonly Workload[] = [workload];
