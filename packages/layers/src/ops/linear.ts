import { type CommonOptions, defineOp, type FloatDType, type OpMembers, type Tensor } from "@warpfuse/core";
import {
  expectDims,
  expectSameDType,
  FLOATS,
  KernelModule,
  loadAddon,
  type Operand,
  openLibrary,
  shapeError,
} from "@warpfuse/core/kit";

export interface LinearInputs<D extends FloatDType = FloatDType> {
  /** `[..., K]` */
  readonly x: Tensor<D>;
  /** `[N, K]` */
  readonly weight: Tensor<D>;
  /** `[N]` */
  readonly bias?: Tensor<D>;
}

export interface Linear extends OpMembers<LinearInputs, CommonOptions<Tensor<FloatDType>>> {
  <D extends FloatDType>(inputs: LinearInputs<D>, options?: CommonOptions<Tensor<D>>): Tensor<D>;
}

type Numbers = Readonly<Record<string, number>>;

/** The exports of native/cublas.cpp. */
interface Cublas {
  open(path: string): string | undefined;
  linear(ordinal: number, stream: number, sizes: Numbers, addresses: Numbers): void;
}

const FLOAT = { dtypes: FLOATS } as const;
const ADDON = new URL("../../lib/cublas.node", import.meta.url);
const CUBLAS = { name: "cuBLAS", file: "libcublasLt.so.13", variable: "WARPFUSE_CUBLASLT", condaPackage: "libcublas" };
const CUDA_DATA_TYPES: Numbers = { float32: 0, float16: 2, bfloat16: 14 };

/** What NVIDIA recommends for Hopper. */
const WORKSPACE_BYTES = 32 * 2 ** 20;

let cublas: Cublas | undefined;

function openCublas(): Cublas {
  const addon = loadAddon<Cublas>(ADDON, "@warpfuse/layers");
  openLibrary(CUBLAS, addon.open);
  return addon;
}

function dot(start: number, a: Float64Array, aFirst: number, b: Float64Array, bFirst: number, depth: number): number {
  let sum = start;
  for (let k = 0; k < depth; k++) sum += a[aFirst + k] * b[bFirst + k];
  return sum;
}

/** `x @ weight.T + bias` with FP32 sums, by cuBLAS, which is loaded on first use. */
export const linear: Linear = defineOp({
  name: "linear",
  inputs: { x: FLOAT, weight: FLOAT, bias: { ...FLOAT, optional: true } },
  options: {},
  knobs: {},
  // Its plans launch no kernel of ours, so this only says whether the addon was built.
  kernels: new KernelModule("@warpfuse/layers", ADDON),

  check({ x, weight, bias }) {
    expectSameDType({ x, weight, bias });
    expectDims("weight", weight, ["N", "K"]);
    const [columns, depth] = weight.shape;
    if (depth === 0) throw shapeError("weight must have at least one column");
    expectDims("x", x, [...x.shape.slice(0, -1), depth]);
    expectDims("bias", bias, [columns]);
    return { out: { dtype: x.dtype, shape: x.shape.with(-1, columns) } };
  },

  plan({ inputs, results }, planner) {
    const [x, weight, out] = [inputs.x, inputs.weight, results.out].map((it) => planner.matrix(it));
    const [bias, workspace] = [
      inputs.bias && planner.alignedRows(inputs.bias),
      planner.scratch("workspace", [WORKSPACE_BYTES], "uint8"),
    ];
    const strideOf = ({ shape, strides }: Operand): number => (shape[0] > 1 ? strides[0] : shape[1]);
    const sizes = {
      ...{
        dtype: CUDA_DATA_TYPES[x.dtype],
        m: x.shape[0],
        n: weight.shape[0],
        k: x.shape[1],
        workspaceBytes: WORKSPACE_BYTES,
      },
      ...{ xStride: strideOf(x), weightStride: strideOf(weight), outStride: strideOf(out) },
    };
    return {
      name: "cuBLAS",
      reason: "it is the only program",
      config: {},
      launches: [],
      libraryCall(ordinal, stream, addressOf) {
        const addresses = Object.entries({ x, weight, bias, out, workspace }).map(([name, it]) => [
          name,
          it ? addressOf(it) : 0,
        ]);
        cublas ??= openCublas();
        cublas.linear(ordinal, stream, sizes, Object.fromEntries(addresses));
      },
    };
  },

  reference({ inputs, results: { out } }) {
    const [x, weight, bias] = [inputs.x.read(), inputs.weight.read(), inputs.bias?.read()];
    const [columns, depth] = inputs.weight.shape;
    const sums = new Float64Array((x.length / depth) * columns);
    // Columns go outermost, so that a weight row stays in the cache for every row of x.
    for (let column = 0; column < columns; column++) {
      for (let row = 0; row * depth < x.length; row++) {
        sums[row * columns + column] = dot(bias?.[column] ?? 0, x, row * depth, weight, column * depth, depth);
      }
    }
    out.write(sums);
  },
});
