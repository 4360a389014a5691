import { type DType, itemBytes } from "../dtypes/dtype.ts";
import { Layout, product, type Shape, type Slice } from "../tensor/Layout.ts";

/** The widest alignment that any kernel asks for. */
export const VECTOR_BYTES = 16;

/** The largest power of two, up to 16, that divides every value. */
export function commonAlignment(...values: number[]): number {
  const bits = values.reduce((all, value) => all | (value % VECTOR_BYTES), VECTOR_BYTES);
  return bits & -bits;
}

/** A tensor as a plan sees it: everything but its address and its values. */
export class Operand {
  readonly name: string;
  /** @internal */
  readonly layout: Layout;
  /** @internal Which of a call's addresses it starts from. */
  readonly slot: number;
  /** @internal */
  readonly byteOffset: number;
  /** Of the first element, in bytes, up to 16. */
  readonly alignment: number;

  /** @internal */
  constructor(name: string, layout: Layout, slot: number, alignment = VECTOR_BYTES, byteOffset = 0) {
    this.name = name;
    this.layout = layout;
    this.slot = slot;
    this.alignment = alignment;
    this.byteOffset = byteOffset;
  }

  get dtype(): DType {
    return this.layout.dtype;
  }

  get shape(): Shape {
    return this.layout.shape;
  }

  get strides(): Shape {
    return this.layout.strides;
  }

  get isContiguous(): boolean {
    return this.layout.isContiguous;
  }

  /** Whether neighbours along the last axis are neighbours in memory. */
  get hasDenseRows(): boolean {
    return (this.shape.at(-1) ?? 1) <= 1 || this.strides.at(-1) === 1;
  }

  /** Whether every row is dense and starts at a multiple of `bytes`. */
  hasAlignedRows(bytes = VECTOR_BYTES): boolean {
    const steps = this.strides.slice(0, -1).filter((_, axis) => this.shape[axis] > 1);
    const alignment = commonAlignment(this.alignment, ...steps.map((stride) => stride * itemBytes(this.dtype)));
    return this.layout.count === 0 || (this.hasDenseRows && alignment >= bytes);
  }

  /** Whether this is a view of `other`'s memory, and not scratch that stands in for it. */
  isAt(other: Operand): boolean {
    return this.slot === other.slot;
  }

  #slice({ layout, byteOffset }: Slice): Operand {
    const alignment = commonAlignment(this.alignment, byteOffset);
    return new Operand(this.name, layout, this.slot, alignment, this.byteOffset + byteOffset);
  }

  narrow(dim: number, start: number, length: number): Operand {
    return this.#slice(this.layout.narrow(dim, start, length));
  }

  permute(...dims: number[]): Operand {
    return this.#slice({ layout: this.layout.permute(dims), byteOffset: 0 });
  }

  /** With a new last axis along which the values repeat. */
  expanded(size: number): Operand {
    return this.#slice({ layout: new Layout(this.dtype, [...this.shape, size], [...this.strides, 0]), byteOffset: 0 });
  }

  /** Undefined where the strides do not allow it. */
  reshaped(shape: Shape): Operand | undefined {
    const layout = this.layout.reshaped(shape);
    return layout && this.#slice({ layout, byteOffset: 0 });
  }

  /** As `[rows, columns]`, with all leading axes merged. Undefined where the strides do not allow it. */
  asMatrix(): Operand | undefined {
    return this.reshaped([product(this.shape.slice(0, -1)), this.shape.at(-1) ?? 1]);
  }
}
