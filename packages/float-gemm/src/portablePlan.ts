import { ceilDiv, type Planner, type Product, type Program } from "@warpfuse/core/kit";

export function planPortable(gemm: Product, planner: Planner): Program<Record<never, never>> {
  const { rows, weightRows, depth, a, out, weights, epilogue, blockScales, halvesOf } = gemm;
  const order = { down: ceilDiv(rows, 128), across: ceilDiv(weightRows, 128), band: 8 };
  const params = {
    ...{ a, weights: halvesOf(weights.map((it) => planner.matrix(it))), out: planner.matrix(out) },
    ...{ epilogue, blockScales, order, depth },
  };
  return {
    name: "portable",
    reason: "blocks take whole tiles",
    config: {},
    launches: [{ kernel: `portable.${a.dtype}.${weights[0].dtype}`, grid: [order.down * order.across], params }],
  };
}
