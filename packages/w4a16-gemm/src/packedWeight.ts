import { type Tensor, WarpfuseError } from "@warpfuse/core";
import { ceilDiv, expectDims, listed, shapeError, showShape, type TensorSpec } from "@warpfuse/core/kit";

/** The codes that are shuffled together: 16 bytes. */
export const CHUNK = 32;

/** The groups that go with each dtype of scales. INT4 can also have one scale for a whole row. */
const GROUPS = {
  bfloat16: [32, 64, 128],
  float16: [32, 64, 128],
  float8_e4m3fn: [16],
  float8_e8m0fnu: [32],
} as const;

export type ScaleDType = keyof typeof GROUPS;

export const SCALE_DTYPES = Object.keys(GROUPS) as ScaleDType[];

/**
 * A weight `[N, K]` in four bits, as `w4a16Gemm` takes it. Every tensor but `order` has one row for each of the
 * weight's, so weights are stacked and cut along N as floats are. Along K they can be cut between groups, at multiples
 * of 32.
 */
export interface PackedW4 {
  /** `[N, K / 2]`: the codes, shuffled within each 32. */
  readonly weight: Tensor<"uint8">;
  /** `[N, ceil(K / group)]`. BF16 or FP16 for INT4 codes; for E2M1 codes, E4M3 (NVFP4) or E8M0 (MXFP4). */
  readonly scales: Tensor<ScaleDType>;
  /** For INT4, of the scales' shape: the code from 0 to 15 that stands for zero. Default: 8. */
  readonly zeros?: Tensor<"uint8">;
  /** `[N]`: a further factor for each row, such as NVFP4's global scale. */
  readonly rowScale?: Tensor<"float32">;
  /** `[K]`: column j of the weight meets column `order[j]` of the activations. */
  readonly order?: Tensor<"int32">;
}

export function isInt4({ dtype }: TensorSpec): boolean {
  return dtype === "bfloat16" || dtype === "float16";
}

export function expectWholeChunks(depth: number): void {
  if (depth > 0 && depth % CHUNK === 0) return;
  throw shapeError(`K must be a positive multiple of ${CHUNK}, but is ${depth}`);
}

/** The columns that share a scale. Where several sizes give the scales' shape, they mean the same. */
export function groupOf(scales: TensorSpec, depth: number): number {
  const [, count] = scales.shape;
  const sizes = [...GROUPS[scales.dtype as ScaleDType], ...(isInt4(scales) ? [depth] : [])];
  const group = sizes.find((it) => ceilDiv(depth, it) === count);
  if (group) return group;
  const expected = `one for each ${listed([...new Set(sizes)].map(String))} of a row's ${depth} columns`;
  throw shapeError(`${scales.dtype} scales must be ${expected}, but there are ${count} for a row`);
}

export function checkScales(scales: TensorSpec, hasZeros: boolean, [rows, depth]: readonly number[]): void {
  expectWholeChunks(depth);
  if (scales.shape.length !== 2 || scales.shape[0] !== rows) {
    throw shapeError(`scales must be a matrix for ${rows} weight rows, but has shape ${showShape(scales.shape)}`);
  }
  groupOf(scales, depth);
  if (hasZeros && !isInt4(scales)) {
    throw new WarpfuseError("ERR_ARGUMENT", `${scales.dtype} scales belong to E2M1 codes, which take no zeros`);
  }
}

/** Gives `[N, K]`. */
export function packedShape(weight: TensorSpec): [rows: number, depth: number] {
  expectDims("weight", weight, ["N", "K / 2"]);
  expectWholeChunks(2 * weight.shape[1]);
  return [weight.shape[0], 2 * weight.shape[1]];
}
