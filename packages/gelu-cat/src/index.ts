import { defineOp } from "@warpfuse/core";
import { KernelModule, product } from "@warpfuse/core/kit";
import { check, type GeluCat, type GeluDType, inputs, knobs } from "./contract.ts";
import { firstSightCheck, tableOn } from "./firstSight.ts";
import { plan } from "./plan.ts";
import { reference } from "./reference.ts";

export type { GeluCat, GeluCatInputs, GeluCatOptions, GeluDType } from "./contract.ts";

const kernels = new KernelModule("@warpfuse/gelu-cat", new URL("../lib/kernels.node", import.meta.url));
const parts = { name: "geluCat", inputs, options: {}, knobs, kernels, check, plan, reference };
const computesExactly = firstSightCheck(defineOp(parts));

/**
 * `[..., A + F]`: the bits of `attention`, then the tanh GELU of `mlp`, as PyTorch's CUDA kernel rounds it.
 * If `attention` already is the first A columns of `options.out`, it is not copied.
 */
export const geluCat: GeluCat = defineOp({
  ...parts,
  tuning: {
    version: 1,
    knobs: ["waves"],
    problem: ({ attention, mlp }) => ({
      dtype: mlp.dtype,
      rows: product(mlp.shape.slice(0, -1)),
      attention: attention.shape.at(-1),
      mlp: mlp.shape.at(-1),
    }),
  },
  inPlace: { out: "attention" },
  constants(device, { mlp }, { gelu }) {
    const dtype = mlp.dtype as GeluDType;
    const needsTable = gelu === undefined ? !computesExactly(device, dtype) : gelu === "table";
    return needsTable ? { table: tableOn(device, dtype) } : undefined;
  },
});
