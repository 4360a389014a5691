import { type DType, isFloat } from "../dtypes/dtype.ts";
import { decodeToDoubles, encode, encodeFloats, isFloatArray, type Numbers } from "../dtypes/numbers.ts";
import type { Region } from "../runtime/Backend.ts";
import type { Shape, Slice } from "../tensor/Layout.ts";
import { gather, scatter, spanOf } from "./strided.ts";

/** An operand as an operation on the CPU sees it: read and written whole, in row-major order, whatever its strides. */
export class HostTensor {
  readonly dtype: DType;
  readonly shape: Shape;
  readonly #region: Region;

  /** @internal */
  constructor(region: Region) {
    this.dtype = region.layout.dtype;
    this.shape = region.layout.shape;
    this.#region = region;
  }

  #slice({ layout, byteOffset }: Slice): HostTensor {
    return new HostTensor({ block: this.#region.block, address: this.#region.address + byteOffset, layout });
  }

  narrow(dim: number, start: number, length: number): HostTensor {
    return this.#slice(this.#region.layout.narrow(dim, start, length));
  }

  select(dim: number, index: number): HostTensor {
    return this.#slice(this.#region.layout.select(dim, index));
  }

  permute(...dims: number[]): HostTensor {
    return this.#slice({ layout: this.#region.layout.permute(dims), byteOffset: 0 });
  }

  readBytes(): Uint8Array {
    return gather(this.#region);
  }

  /** As `readBytes`, but only to be read: contiguous bytes are the tensor's own. */
  viewBytes(): Uint8Array {
    return this.#region.layout.isContiguous ? spanOf(this.#region) : gather(this.#region);
  }

  writeBytes(bytes: ArrayBufferView): void {
    scatter(this.#region, new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.byteLength));
  }

  read(): Float64Array {
    return decodeToDoubles(this.viewBytes(), this.dtype);
  }

  /** Rounds each value once, to nearest even. */
  write(values: Numbers): void {
    const isDirect = this.#region.layout.isContiguous && isFloat(this.dtype) && isFloatArray(values);
    if (isDirect) encodeFloats(values, this.dtype, spanOf(this.#region));
    else this.writeBytes(encode(values, this.dtype));
  }
}
