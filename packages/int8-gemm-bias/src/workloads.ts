import type { Tensor } from "@warpfuse/core";
import { mapTensors, type Tensors, type Workload } from "@warpfuse/core/kit";
import { int8Gemm, quantizeInt8 } from "./index.ts";

type GemmShape = { m: number; n: number; k: number; swiglu?: boolean; int4?: boolean };

const EXCERPT = 24;

/** The first and the last few of `size`. */
function endsOf(size: number): ((tensor: Tensor, dim?: number) => Tensor)[] {
  const count = Math.min(size, EXCERPT);
  return [0, size - count].map(
    (first) =>
      (tensor, dim = 0) =>
        tensor.narrow(dim, first, count),
  );
}

const gemm: Workload<GemmShape> = {
  op: int8Gemm,
  demo: { model: "Flux", cuda: { m: 4608, n: 21504, k: 3072 }, cpu: { m: 32, n: 256, k: 256 } },
  bytes: ({ m, n, k, swiglu, int4 }) => m * k + (n * k) / (int4 ? 2 : 1) + m * n * (swiglu ? 1 : 2),
  operations: ({ m, n, k }) => 2 * m * n * k,

  make(device, { m, n, k, swiglu, int4 }, seed) {
    const floats = (size: number, i: number, std: number): Tensor =>
      device.randn([size], "float32", { seed: seed + i, std });
    const inputs = {
      a: device.randn([m, k], "int8", { seed, std: 32 }),
      weight: device.randn([n, int4 ? k / 2 : k], "int8", { seed: seed + 1, std: 32 }),
      aScale: floats(m, 2, 0.02),
      weightScale: floats(n, 3, 0.001),
      bias: floats(n, 4, 1),
    };
    return { inputs, options: { activation: swiglu ? "swiglu" : "none", weightFormat: int4 ? "int4" : "int8" } };
  },

  excerpts({ inputs: { a, aScale, ...byColumn }, options }, { m, n, swiglu }) {
    const columns = swiglu ? n / 2 : n;
    return endsOf(m).map((rowsOf, end) => {
      const columnsOf = endsOf(columns)[end];
      const half = (first: number): Tensors => mapTensors(byColumn, (it) => columnsOf(it.narrow(0, first, columns)));
      const up = half(n - columns);
      const upInputs = { upWeight: up.weight, upWeightScale: up.weightScale, upBias: up.bias };
      return {
        inputs: { a: rowsOf(a), aScale: rowsOf(aScale), ...half(0), ...(swiglu && upInputs) },
        options,
        pick: ({ out }) => ({ out: columnsOf(rowsOf(out), 1) }),
        tolerances: { out: swiglu ? { rowError: 8e-3 } : {} },
      };
    });
  },
};

const quantize: Workload<{ m: number; k: number; rotate?: number }> = {
  op: quantizeInt8,
  bytes: ({ m, k }) => m * (3 * k + 4),
  make: (device, { m, k, rotate }, seed) => ({
    inputs: { x: device.randn([m, k], "bfloat16", { seed }) },
    options: { rotate },
  }),
  excerpts: ({ inputs: { x }, options }, { m }) =>
    endsOf(m).map((rowsOf) => ({
      inputs: { x: rowsOf(x) },
      options,
      pick: ({ data, scale }) => ({ data: rowsOf(data), scale: rowsOf(scale) }),
    })),
};

export const workloads: readonly Workload[] = [gemm, quantize];
