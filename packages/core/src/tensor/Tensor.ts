import { type ArrayOf, type DType, expectDType, itemBytes } from "../dtypes/dtype.ts";
import { decode, encode, type Numbers } from "../dtypes/numbers.ts";
import { showShape, unexpected } from "../expectations.ts";
import type { Region } from "../runtime/Backend.ts";
import type { Processor } from "../runtime/Processor.ts";
import type { Storage } from "../runtime/Storage.ts";
import { download, downloadNow } from "../runtime/transfers.ts";
import { expectMethodArguments } from "../surplusArguments.ts";
import { attributed, WarpfuseError } from "../WarpfuseError.ts";
import { expectShape, Layout, product, type Shape, type Slice, sameShape } from "./Layout.ts";
import type { ForeignMemory, RandnOptions } from "./makerOptions.ts";
import { mayOverlapItself, overlaps } from "./overlap.ts";
import { enlist } from "./scope.ts";

/** The type of a tensor's device. It is `Device`, whose methods say what these do. */
export interface TensorDevice extends Processor {
  empty<D extends DType>(shape: readonly number[], dtype: D): Tensor<D>;
  zeros<D extends DType>(shape: readonly number[], dtype: D): Tensor<D>;
  randn<D extends DType>(shape: readonly number[], dtype: D, options?: RandnOptions): Tensor<D>;
  tensor<D extends DType>(values: Numbers, shape: readonly number[], dtype: D): Tensor<D>;
  fromBytes<D extends DType>(bytes: ArrayBufferView | ArrayBufferLike, shape: readonly number[], dtype: D): Tensor<D>;
  wrap<D extends DType>(memory: ForeignMemory<D>): Tensor<D>;
  /** @internal */
  allocate<D extends DType>(layout: Layout): Tensor<D>;
  /** @internal */
  allocateForUpload<D extends DType>(layout: Layout): Tensor<D>;
  /** @internal */
  upload<D extends DType>(bytes: Uint8Array, layout: Layout): Tensor<D>;
  /** @internal */
  named(name: string): TensorDevice;
}

/** A handle to strided memory on a device. Make one with a device's methods. */
export class Tensor<D extends DType = DType> implements Disposable {
  readonly #device: TensorDevice;
  readonly #region: Region;
  #storage: Storage | undefined;

  /** @internal */
  constructor(device: TensorDevice, storage: Storage, layout: Layout, address = storage.address) {
    this.#device = device;
    this.#region = { block: storage.block, address, layout };
    this.#storage = storage;
    storage.retain();
    enlist(this);
  }

  get device(): TensorDevice {
    return this.#device;
  }

  get dtype(): D {
    return this.#region.layout.dtype as D;
  }

  get shape(): readonly number[] {
    return this.#region.layout.shape;
  }

  /** In elements. */
  get strides(): readonly number[] {
    return this.#region.layout.strides;
  }

  /** The size of the elements together, without any gaps between them. */
  get byteLength(): number {
    return this.#region.layout.byteLength;
  }

  get isContiguous(): boolean {
    return this.#region.layout.isContiguous;
  }

  get isDisposed(): boolean {
    return this.#storage === undefined;
  }

  /** The GPU address of the first element, for another addon to use on the current stream. */
  get pointer(): bigint {
    if (this.#device.kind === "cpu") throw new WarpfuseError("ERR_DEVICE", "pointer: a CPU tensor has no GPU address");
    const { address } = this.#attempt("pointer", () => this.use());
    // Nothing tells what the other addon will do with it.
    this.storage.writes++;
    return BigInt(address);
  }

  /** @internal */
  get region(): Region {
    return this.#region;
  }

  /** @internal Of a handle that is not disposed. */
  get storage(): Storage {
    return this.#storage as Storage;
  }

  /** @internal Notes that work on the current stream is about to touch this tensor. */
  use(): Region {
    (this.#storage as Storage).useOn(this.#device.runtime.current);
    return this.#region;
  }

  /** @internal Another handle to the same memory. */
  alias<E extends DType = D>(layout = this.#region.layout, byteOffset = 0): Tensor<E> {
    return new Tensor<E>(this.#device, this.#storage as Storage, layout, this.#region.address + byteOffset);
  }

  /** @internal Makes a disposed handle valid again, on memory that something else keeps. False if it is still valid. */
  revive(storage: Storage): boolean {
    if (this.#storage) return false;
    this.#storage = storage;
    storage.retain();
    return true;
  }

  #attempt<T>(method: string, action: (layout: Layout) => T): T {
    try {
      if (this.isDisposed) throw new WarpfuseError("ERR_DISPOSED", "the tensor is disposed");
      return action(this.#region.layout);
    } catch (error) {
      throw attributed(method, error);
    }
  }

  #slice({ layout, byteOffset }: Slice): Tensor<D> {
    return this.alias(layout, byteOffset);
  }

  /** A view of `length` indices of `dim`, from `start`. Negative `dim` and `start` count from the end. */
  narrow(dim: number, start: number, length: number): Tensor<D> {
    expectMethodArguments("narrow", arguments, 3);
    return this.#attempt("narrow", (layout) => this.#slice(layout.narrow(dim, start, length)));
  }

  /** A view of one index of `dim`, without that dimension. */
  select(dim: number, index: number): Tensor<D> {
    expectMethodArguments("select", arguments, 2);
    return this.#attempt("select", (layout) => this.#slice(layout.select(dim, index)));
  }

  /** A view with the dimensions in the given order. */
  permute(...dims: number[]): Tensor<D> {
    return this.#attempt("permute", (layout) => this.alias(layout.permute(dims)));
  }

  /** A view with another shape, in which one size may be -1. Throws where it would have to copy. */
  reshape(shape: readonly number[]): Tensor<D> {
    expectMethodArguments("reshape", arguments, 1);
    return this.#attempt("reshape", (layout) => {
      const reshaped = layout.reshaped(resolveShape(shape, layout));
      if (reshaped) return this.alias(reshaped);
      const message = `${showShape(shape)} needs a copy of strides ${showShape(layout.strides)}`;
      throw new WarpfuseError("ERR_SHAPE", `${message}; call contiguous() first`);
    });
  }

  /** A view of the same bytes as another dtype. If its size differs, the last dimension grows or shrinks. */
  view<E extends DType>(dtype: E): Tensor<E> {
    expectMethodArguments("view", arguments, 1);
    return this.#attempt("view", (layout) => {
      const viewed = layout.viewed(expectDType(dtype));
      if (viewed && this.#region.address % itemBytes(dtype) === 0) return this.alias<E>(viewed);
      throw new WarpfuseError("ERR_SHAPE", `the rows of ${this} are not whole, aligned runs of ${dtype}`);
    });
  }

  /** A new handle to a row-major tensor: to the same memory if this one is row-major, else to a copy. */
  contiguous(): Tensor<D> {
    expectMethodArguments("contiguous", arguments, 0);
    return this.#attempt("contiguous", (layout) => (layout.isContiguous ? this.alias() : this.#copyAs(this.dtype)));
  }

  /** A row-major copy. */
  clone(): Tensor<D> {
    expectMethodArguments("clone", arguments, 0);
    return this.#attempt("clone", () => this.#copyAs(this.dtype));
  }

  /** A row-major copy in another dtype. Floats round to nearest even; to integers they go toward zero and clamp. */
  cast<E extends DType>(dtype: E): Tensor<E> {
    expectMethodArguments("cast", arguments, 1);
    return this.#attempt("cast", () => this.#copyAs(expectDType(dtype) as E));
  }

  #copyAs<E extends DType>(dtype: E): Tensor<E> {
    const copy = this.#device.allocate<E>(new Layout(dtype, this.shape));
    this.#device.runtime.copy(copy.use(), this.use());
    return copy;
  }

  /** A row-major copy on `device`. Leaving a GPU blocks until its queued work ends; `toBytes` does not. */
  to(device: TensorDevice | string): Tensor<D> {
    expectMethodArguments("to", arguments, 1);
    return this.#attempt("to", () => {
      const target = typeof device === "string" ? this.#device.named(device) : device;
      if (typeof target?.allocate !== "function") throw unexpected("device", "a device or its name", device);
      if (target === this.#device) return this.#copyAs(this.dtype);
      return target.upload<D>(downloadNow(this), new Layout(this.dtype, this.shape));
    });
  }

  /** Overwrites this tensor with one of the same shape, from any device, cast if its dtype differs. */
  copyFrom(source: Tensor): this {
    expectMethodArguments("copyFrom", arguments, 1);
    return this.#attempt("copyFrom", (layout) => {
      expectTensor("source", source);
      if (!sameShape(source.shape, layout.shape)) {
        const message = `source has shape ${showShape(source.shape)}, but the tensor has ${showShape(layout.shape)}`;
        throw new WarpfuseError("ERR_SHAPE", message);
      }
      const isApart = source.device === this.#device && !overlaps(source.#region, this.#region);
      using apart = isApart ? source.alias() : source.to(this.#device);
      this.#device.runtime.copy(this.#useForWriting(), apart.use());
      return this;
    });
  }

  fill(value: number | bigint | boolean): this {
    expectMethodArguments("fill", arguments, 1);
    return this.#attempt("fill", () => {
      const element = encode([value], this.dtype);
      this.#device.runtime.fill(this.#useForWriting(), element);
      return this;
    });
  }

  /** Overwrites this tensor with row-major numbers from the host, in stream order. */
  write(values: Numbers): this {
    expectMethodArguments("write", arguments, 1);
    return this.#attempt("write", ({ dtype, shape }) => {
      const layout = new Layout(dtype, shape);
      using uploaded = this.#device.upload(encodeAll(values, layout), layout);
      this.#device.runtime.copy(this.#useForWriting(), uploaded.use());
      return this;
    });
  }

  #useForWriting(): Region {
    if (mayOverlapItself(this.#region.layout)) throw new WarpfuseError("ERR_OVERLAP", "the tensor overlaps itself");
    this.storage.writes++;
    return this.use();
  }

  /** The little-endian, row-major bytes, as they are after the work queued so far. */
  toBytes(): Promise<Uint8Array> {
    expectMethodArguments("toBytes", arguments, 0);
    return this.#attempt("toBytes", () => download(this));
  }

  /** The row-major values. Floats of 32 bits or fewer come as a `Float32Array`. */
  toArray(): Promise<ArrayOf<D>> {
    expectMethodArguments("toArray", arguments, 0);
    return this.#attempt("toArray", () => download(this)).then((bytes) => decode(bytes, this.dtype));
  }

  /** Drops this handle. The memory goes back after the last handle, once the work queued on it has ended. */
  dispose(): void {
    const storage = this.#storage;
    this.#storage = undefined;
    storage?.release();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  toString(): string {
    const strides = this.isContiguous ? "" : ` strides ${showShape(this.strides)}`;
    const state = this.isDisposed ? " (disposed)" : "";
    return `Tensor<${this.dtype}> ${showShape(this.shape)}${strides} on ${this.#device.id}${state}`;
  }

  /** @internal */
  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return this.toString();
  }
}

export function expectTensor(name: string, value: unknown): asserts value is Tensor {
  if (!(value instanceof Tensor)) throw unexpected(name, "a tensor", value);
  if (value.isDisposed) throw new WarpfuseError("ERR_DISPOSED", `${name} is disposed`);
}

/** The bytes of one value for each element of `layout`. */
export function encodeAll(values: Numbers, layout: Layout): Uint8Array {
  if (typeof values !== "object" || typeof values?.length !== "number") throw unexpected("values", "an array", values);
  const bytes = encode(values, layout.dtype);
  if (values.length === layout.count) return bytes;
  const message = `shape ${showShape(layout.shape)} needs ${layout.count} values, but ${values.length} came`;
  throw new WarpfuseError("ERR_SHAPE", message);
}

function resolveShape(shape: Shape, { count, shape: before }: Layout): Shape {
  const open = Array.isArray(shape) ? shape.indexOf(-1) : -1;
  const known = product(expectShape(open < 0 ? shape : shape.with(open, 1)));
  if (open < 0 && known === count) return shape;
  if (open >= 0 && count % known === 0) return shape.with(open, count / known);
  throw new WarpfuseError("ERR_SHAPE", `${showShape(shape)} cannot hold the ${count} elements of ${showShape(before)}`);
}
