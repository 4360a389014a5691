import { type DType, expectDType, itemBytes } from "../dtypes/dtype.ts";
import { expectInteger, show, showShape, unexpected } from "../expectations.ts";
import { WarpfuseError } from "../WarpfuseError.ts";

export type Shape = readonly number[];

export function product(sizes: Shape): number {
  let total = 1;
  for (let axis = 0; axis < sizes.length; axis++) total *= sizes[axis];
  return total;
}

export function sameShape(first: Shape, second: Shape): boolean {
  return first.length === second.length && first.every((size, axis) => size === second[axis]);
}

export function rowMajorStrides(shape: Shape): number[] {
  const strides = shape.map(() => 1);
  for (let axis = shape.length - 1; axis > 0; axis--) strides[axis - 1] = strides[axis] * Math.max(shape[axis], 1);
  return strides;
}

export function expectShape(shape: unknown): Shape {
  if (!Array.isArray(shape)) throw unexpected("shape", "an array of sizes", shape);
  if (![...shape].every((size) => Number.isSafeInteger(size) && size >= 0)) {
    throw new WarpfuseError("ERR_SHAPE", `shape must hold integers of at least 0, but is ${show(shape)}`);
  }
  if (product(shape.filter((size) => size > 0)) > Number.MAX_SAFE_INTEGER / 8) {
    throw new WarpfuseError("ERR_SHAPE", `shape ${showShape(shape)} has too many elements to address`);
  }
  return shape;
}

/** `toSpliced` takes several times as long on a frozen array. */
function without(values: Shape, axis: number): number[] {
  const others: number[] = [];
  for (let i = 0; i < values.length; i++) if (i !== axis) others.push(values[i]);
  return others;
}

/** A layout derived from another, and how many bytes further on it starts. */
export interface Slice {
  readonly layout: Layout;
  readonly byteOffset: number;
}

/** Where a tensor's elements lie, relative to the first. Immutable. */
export class Layout {
  readonly dtype: DType;
  readonly shape: Shape;
  readonly strides: Shape;
  readonly count: number;
  /** Bytes from the first element to the end of the last. */
  readonly extent: number;
  #key: string | undefined;

  constructor(dtype: DType, shape: Shape, strides: Shape = rowMajorStrides(shape)) {
    this.dtype = dtype;
    this.shape = Object.freeze([...shape]);
    this.strides = Object.freeze([...strides]);
    this.count = product(shape);
    let last = 0;
    for (let axis = 0; axis < shape.length; axis++) last += (shape[axis] - 1) * strides[axis];
    this.extent = this.count === 0 ? 0 : (last + 1) * itemBytes(dtype);
  }

  /** A row-major layout from a user's arguments. */
  static checked(shape: unknown, dtype: unknown): Layout {
    return new Layout(expectDType(dtype), expectShape(shape));
  }

  /** Equal for equal layouts. */
  get key(): string {
    this.#key ??= [this.dtype, ...this.shape, "/", ...this.strides].join(" ");
    return this.#key;
  }

  get byteLength(): number {
    return this.count * itemBytes(this.dtype);
  }

  get isContiguous(): boolean {
    for (let axis = this.shape.length - 1, wanted = 1; axis >= 0; wanted *= this.shape[axis--]) {
      if (this.shape[axis] !== 1 && this.strides[axis] !== wanted) return this.count === 0;
    }
    return true;
  }

  #axis(dim: number): number {
    const rank = this.shape.length;
    if (rank === 0) throw new WarpfuseError("ERR_SHAPE", "a scalar has no dimensions");
    return (expectInteger("dim", dim, -rank, rank - 1) + rank) % rank;
  }

  narrow(dim: number, start: number, length: number): Slice {
    const axis = this.#axis(dim);
    const size = this.shape[axis];
    const first = expectInteger("start", start, -size, size) + (start < 0 ? size : 0);
    expectInteger(`length from ${first} of ${size}`, length, 0, size - first);
    return {
      layout: new Layout(this.dtype, this.shape.with(axis, length), this.strides),
      byteOffset: first * this.strides[axis] * itemBytes(this.dtype),
    };
  }

  select(dim: number, index: number): Slice {
    const axis = this.#axis(dim);
    expectInteger("index", index, -this.shape[axis], this.shape[axis] - 1);
    return {
      layout: new Layout(this.dtype, without(this.shape, axis), without(this.strides, axis)),
      byteOffset: (index < 0 ? index + this.shape[axis] : index) * this.strides[axis] * itemBytes(this.dtype),
    };
  }

  permute(dims: readonly number[]): Layout {
    const axes = dims.map((dim) => this.#axis(dim));
    if (axes.length !== this.shape.length || new Set(axes).size !== axes.length) {
      throw unexpected("dims", `each of the ${this.shape.length} dimensions once`, dims);
    }
    const reorder = (values: Shape): Shape => axes.map((axis) => values[axis]);
    return new Layout(this.dtype, reorder(this.shape), reorder(this.strides));
  }

  /** The same elements under a shape of the same count, or undefined where no strides can describe that. */
  reshaped(shape: Shape): Layout | undefined {
    if (this.isContiguous) return new Layout(this.dtype, shape);
    const runs = mergeAxes(this.shape, [this.strides]);
    const strides = shape.map(() => 1);
    let left = 1;
    let stride = 1;
    for (let axis = shape.length - 1; axis >= 0; axis--) {
      if (left === 1 && shape[axis] > 1) {
        const run = runs.shift() as Axis;
        left = run.size;
        stride = run.strides[0];
      }
      if (left % shape[axis] !== 0) return undefined;
      strides[axis] = stride;
      left /= shape[axis];
      stride *= shape[axis];
    }
    return new Layout(this.dtype, shape, strides);
  }

  /** The same bytes as another dtype; the last axis grows or shrinks. Undefined where they do not regroup. */
  viewed(dtype: DType): Layout | undefined {
    const ratio = itemBytes(this.dtype) / itemBytes(dtype);
    if (ratio === 1) return new Layout(dtype, this.shape, this.strides);
    const width = this.shape.at(-1);
    if (width === undefined || (width > 1 && this.strides.at(-1) !== 1)) return undefined;
    const shape = this.shape.with(-1, width * ratio);
    const strides = this.strides.map((stride, axis) => (shape[axis] > 1 ? stride * ratio : Math.ceil(stride * ratio)));
    const layout = new Layout(dtype, shape, strides.with(-1, 1));
    return [...shape, ...layout.strides].every(Number.isInteger) ? layout : undefined;
  }
}

/** An axis shared by several tensors, with each one's stride. */
export interface Axis {
  size: number;
  readonly strides: Shape;
}

/** The fewest axes that walk the same elements in the same order, innermost first. */
export function mergeAxes(shape: Shape, stridesOfEach: readonly Shape[]): Axis[] {
  const axes: Axis[] = [];
  for (let axis = shape.length - 1; axis >= 0; axis--) {
    if (shape[axis] === 1) continue;
    const strides = stridesOfEach.map((all) => all[axis]);
    const inner = axes.at(-1);
    if (inner?.strides.every((stride, i) => stride * inner.size === strides[i])) inner.size *= shape[axis];
    else axes.push({ size: shape[axis], strides });
  }
  return axes;
}
