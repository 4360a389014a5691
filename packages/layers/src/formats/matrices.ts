// Sizes, slices and stacks of a matrix in any format, from its format's layouts. Use what makes tensors in a scope.
import { isDeepStrictEqual } from "node:util";
import type { FloatDType, Tensor } from "@warpfuse/core";
import { ceilDiv, itemBytes, product, roundUp, shapeError, show, VECTOR_BYTES } from "@warpfuse/core/kit";
import type { Range } from "./Range.ts";
import type { Encoding, Matrix, TensorLayout } from "./WeightFormat.ts";

type Shape = Matrix["shape"];
type Shaped = Encoding & { readonly shape: Shape };

function layoutsOf({ format, settings }: Encoding): [role: string, layout: TensorLayout][] {
  return Object.entries(format.layouts(settings));
}

function mapLayouts(encoding: Encoding, make: (layout: TensorLayout, role: string) => Tensor): Matrix["tensors"] {
  return Object.fromEntries(layoutsOf(encoding).map(([role, layout]) => [role, make(layout, role)]));
}

function shapeOf({ covers }: TensorLayout, shape: Shape): number[] {
  return covers.map((size = 1, dim) => ceilDiv(shape[dim], size));
}

export function isSameEncoding(a: Encoding, b: Encoding): boolean {
  return a.format === b.format && isDeepStrictEqual(a.settings, b.settings);
}

/** Without a bias, or the padding of rows. */
export function bytesOf(matrix: Shaped): number {
  return layoutsOf(matrix).reduce((sum, [, it]) => sum + itemBytes(it.dtype) * product(shapeOf(it, matrix.shape)), 0);
}

/** A matrix of unwritten tensors. */
export function allocate(device: Tensor["device"], { format, settings, shape }: Shaped, hasBias: boolean): Matrix {
  const tensors = mapLayouts({ format, settings }, (layout) => {
    const own = shapeOf(layout, shape);
    if (!layout.isAligned) return device.empty(own, layout.dtype);
    const [rows, columns] = own;
    const padded = roundUp(columns, VECTOR_BYTES / itemBytes(layout.dtype));
    return device.empty([rows, padded], layout.dtype).narrow(1, 0, columns);
  });
  return { format, settings, shape, tensors, bias: hasBias ? device.empty([shape[0]], "float32") : undefined };
}

/** Views of some rows, or some columns. The columns that start at 0 keep the bias, so that all results sum to the whole. */
export function slice(matrix: Matrix, dim: 0 | 1, [first, length]: Range): Matrix {
  const { format, settings, shape, bias, name } = matrix;
  function expectEdges(step: number, within: string): void {
    const cut = [first, first + length].find((it) => it % step !== 0 && it !== shape[dim]);
    if (cut === undefined) return;
    const subject = name === undefined ? "the weight" : show(name);
    throw shapeError(`${subject} cannot be cut at ${dim ? "column" : "row"} ${cut}, which is inside ${within}`);
  }
  const group = dim === 1 && format.inputGroup?.(settings);
  if (group) expectEdges(group, `a group of ${group} inputs that are rotated or permuted together`);
  const tensors = mapLayouts(matrix, ({ covers }, role) => {
    const step = covers[dim];
    if (step === undefined) return matrix.tensors[role];
    expectEdges(step, `a block of ${covers.join(" x ")} that shares one entry of its ${role}`);
    return matrix.tensors[role].narrow(dim, ceilDiv(first, step), ceilDiv(length, step));
  });
  const keptBias = dim === 0 ? bias?.narrow(0, first, length) : first === 0 ? bias : undefined;
  return { ...matrix, shape: shape.with(dim, length), tensors, bias: keptBias };
}

/** Fills `target` from a matrix of its shape: one in its own format, or floats. A missing bias is written as zeros. */
export function write(target: Matrix, source: Matrix): void {
  const { format, tensors, bias } = target;
  if (format === source.format) for (const [role, it] of Object.entries(tensors)) it.copyFrom(source.tensors[role]);
  else format.quantizer?.write(source.tensors.weight as Tensor<FloatDType>, target);
  if (source.bias) bias?.copyFrom(source.bias);
  else bias?.fill(0);
}

const deviceOf = ({ tensors }: Matrix): Tensor["device"] => Object.values(tensors)[0].device;

/** `matrix` itself if it is in that encoding already, or else a copy that is. */
export function converted(matrix: Matrix, { format, settings }: Encoding): Matrix {
  if (isSameEncoding(matrix, { format, settings })) return matrix;
  const target = allocate(deviceOf(matrix), { format, settings, shape: matrix.shape }, matrix.bias !== undefined);
  write(target, matrix);
  return target;
}

/** Matrices of one encoding, side by side along `dim`. A single one is not copied. */
export function joined(parts: readonly Matrix[], dim: 0 | 1): Matrix {
  const [head] = parts;
  if (parts.length === 1) return head;
  const length = parts.reduce((sum, { shape }) => sum + shape[dim], 0);
  const bias = parts.find((it) => it.bias)?.bias;
  const room = allocate(deviceOf(head), { ...head, shape: head.shape.with(dim, length) }, dim === 0 && Boolean(bias));
  const whole = { ...room, name: head.name };
  let first = 0;
  for (const part of parts) {
    write(slice(whole, dim, [first, part.shape[dim]]), part);
    first += part.shape[dim];
  }
  return dim === 0 ? whole : { ...whole, bias };
}

/** Nothing can follow a partial block, whose scale it would have to share. */
function canStack(upper: Shaped, lower: Shaped): boolean {
  return isSameEncoding(upper, lower) && layoutsOf(upper).every(([, it]) => upper.shape[0] % it.covers[0] === 0);
}

/** Layers that read one input, in runs of neighbours that one matrix can hold. */
export function stackableRuns<T extends Shaped>(layers: readonly T[]): T[][] {
  const runs: T[][] = [];
  for (const [i, layer] of layers.entries()) {
    if (i > 0 && canStack(layers[i - 1], layer)) runs[runs.length - 1].push(layer);
    else runs.push([layer]);
  }
  return runs;
}
