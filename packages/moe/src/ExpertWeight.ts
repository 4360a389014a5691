import { WarpfuseError } from "@warpfuse/core";
import {
  ceilDiv,
  expectDims,
  listed,
  SCALE_BLOCK,
  sameShape,
  shapeError,
  showShape,
  type TensorSpec,
  VECTOR_BYTES,
} from "@warpfuse/core/kit";

/** The weights of one of the two products, for every expert. */
export interface ExpertWeight<T> {
  readonly name: "gateUp" | "down";
  readonly codes: T;
  readonly scales: T | undefined;
  readonly zeros: T | undefined;
  readonly rowScales: T | undefined;
}

/** The kernels' formats, as in formats.cuh, with the bits of a weight. */
const BITS = { bf16: 16, fp8: 8, int4: 4, e2m1: 4 } as const;

/** Four-bit codes are told apart by their scales, as in w4a16-gemm. */
export function formatOf({ codes, scales }: ExpertWeight<TensorSpec>): keyof typeof BITS {
  if (codes.dtype !== "uint8") return codes.dtype === "bfloat16" ? "bf16" : "fp8";
  return scales?.dtype.startsWith("float8") ? "e2m1" : "int4";
}

/** The values in a row. */
export function depthOf({ codes }: ExpertWeight<TensorSpec>): number {
  return codes.shape[2] * (codes.dtype === "uint8" ? 2 : 1);
}

export function rowBytesOf(weight: ExpertWeight<TensorSpec>): number {
  return (depthOf(weight) * BITS[formatOf(weight)]) / 8;
}

/** The rows, and the values of a row, that one scale stands for. */
interface ScaleBlock {
  readonly height: number;
  readonly width: number;
}

function allowedBlocks(weight: ExpertWeight<TensorSpec>): ScaleBlock[] {
  const depth = depthOf(weight);
  const groups = (...widths: number[]): ScaleBlock[] => widths.map((width) => ({ height: 1, width }));
  if (formatOf(weight) === "int4") return groups(32, 64, 128, depth);
  if (formatOf(weight) === "e2m1") return groups(weight.scales?.dtype === "float8_e4m3fn" ? 16 : 32);
  return depth % SCALE_BLOCK === 0 ? [{ height: SCALE_BLOCK, width: SCALE_BLOCK }, ...groups(depth)] : groups(depth);
}

/** Where several blocks give the scales' shape, they mean the same. */
export function scaleBlockOf(weight: ExpertWeight<TensorSpec>): ScaleBlock {
  const [experts, rows] = weight.codes.shape;
  const { shape } = weight.scales as TensorSpec;
  const blocks = allowedBlocks(weight);
  const shapes = blocks.map(({ height, width }) => [experts, ceilDiv(rows, height), ceilDiv(depthOf(weight), width)]);
  const found = blocks.find((_, i) => sameShape(shapes[i], shape));
  if (found) return found;
  const allowed = listed([...new Set(shapes.map(showShape))]);
  throw shapeError(`${weight.name}Scale must have shape ${allowed}, but has ${showShape(shape)}`);
}

export function isBlockFp8(weight: ExpertWeight<TensorSpec>): boolean {
  return formatOf(weight) === "fp8" && scaleBlockOf(weight).height > 1;
}

export function checkWeight(weight: ExpertWeight<TensorSpec>, [experts, rows, depth]: readonly number[]): void {
  const { name, codes, scales, zeros, rowScales } = weight;
  const format = formatOf(weight);
  const isFourBit = BITS[format] === 4;
  const step = (8 * VECTOR_BYTES) / BITS[format];
  if (depth === 0 || depth % step !== 0)
    throw shapeError(`${name} is ${format}, so its rows need a positive multiple of ${step} values, not ${depth}`);
  expectDims(name, codes, [experts, rows, isFourBit ? depth / 2 : depth]);

  const refusal = (problem: string): WarpfuseError =>
    new WarpfuseError("ERR_ARGUMENT", `${name} is ${format}, so it ${problem}`);
  if (zeros && format !== "int4") throw refusal(`takes no ${name}Zeros`);
  if (rowScales && !isFourBit) throw refusal(`takes no ${name}RowScale`);
  if (scales && format === "bf16") throw refusal(`takes no ${name}Scale`);
  if (format === "bf16") return;
  if (!scales) throw refusal(`needs ${name}Scale`);
  if (format === "int4" && scales.dtype === "float32")
    throw new WarpfuseError("ERR_DTYPE", `${name}Scale must be bfloat16 or float16 for INT4 codes, but is float32`);
  scaleBlockOf(weight);
  expectDims(`${name}Zeros`, zeros, scales.shape);
  expectDims(`${name}RowScale`, rowScales, [experts, rows]);
}
