import { CudaBackend } from "../cuda/CudaBackend.ts";
import { type DType, isFloat, itemBytes } from "../dtypes/dtype.ts";
import type { Numbers } from "../dtypes/numbers.ts";
import { expectInteger, expectKeys, showShape, unexpected } from "../expectations.ts";
import { expectMethodArguments } from "../surplusArguments.ts";
import { expectShape, Layout } from "../tensor/Layout.ts";
import type { ForeignMemory, RandnOptions } from "../tensor/makerOptions.ts";
import { encodeAll, Tensor, type TensorDevice } from "../tensor/Tensor.ts";
import { attempt, WarpfuseError } from "../WarpfuseError.ts";
import type { Backend } from "./Backend.ts";
import { Processor } from "./Processor.ts";
import { Storage } from "./Storage.ts";

/** The CPU or one GPU. Get one with `device()`. */
export class Device extends Processor implements TensorDevice {
  /** @internal */
  readonly named: (name: string) => Device;

  /** @internal */
  constructor(id: string, backend: Backend, named: (name: string) => Device) {
    super(id, backend);
    this.named = named;
  }

  /** @internal */
  allocate<D extends DType>(layout: Layout): Tensor<D> {
    return new Tensor<D>(this, this.runtime.allocate(layout.extent), layout);
  }

  /**
   * @internal An unwritten tensor on the upload queue. Its first use elsewhere waits for the uploads queued by then.
   */
  allocateForUpload<D extends DType>(layout: Layout): Tensor<D> {
    const { runtime } = this;
    if (!runtime.current.isRehearsing) runtime.refuseInCapture("an upload");
    return new Tensor<D>(this, runtime.allocate(layout.byteLength, runtime.uploads), layout);
  }

  /** @internal */
  upload<D extends DType>(bytes: Uint8Array, layout: Layout): Tensor<D> {
    const { backend, uploads } = this.runtime;
    const tensor = this.allocateForUpload<D>(layout);
    if (bytes.length > 0) backend.upload(uploads.stream, tensor.region, 0, bytes);
    return tensor;
  }

  /** A tensor whose values are unspecified. */
  empty<D extends DType>(shape: readonly number[], dtype: D): Tensor<D> {
    expectMethodArguments("empty", arguments, 2);
    return attempt("empty", () => this.allocate<D>(Layout.checked(shape, dtype)));
  }

  /** A tensor whose bytes are all zero. */
  zeros<D extends DType>(shape: readonly number[], dtype: D): Tensor<D> {
    expectMethodArguments("zeros", arguments, 2);
    return attempt("zeros", () => {
      const tensor = this.allocate<D>(Layout.checked(shape, dtype));
      this.runtime.fill(tensor.use(), new Uint8Array(itemBytes(dtype)));
      return tensor;
    });
  }

  /** Normal random values, made on the device, in a float dtype or, rounded and clamped, `int8`. */
  randn<D extends DType>(shape: readonly number[], dtype: D, options: RandnOptions = {}): Tensor<D> {
    expectMethodArguments("randn", arguments, 3);
    return attempt("randn", () => {
      const layout = Layout.checked(shape, dtype);
      expectKeys("options", options, ["seed", "std"]);
      const { seed = Math.floor(Math.random() * 2 ** 53), std = 1 } = options as RandnOptions;
      expectInteger("seed", seed, 0);
      if (!Number.isFinite(std) || std < 0) throw unexpected("std", "a finite number of at least 0", std);
      if (!isFloat(dtype) && dtype !== "int8") {
        throw new WarpfuseError("ERR_DTYPE", `dtype must be a float dtype or int8, but is ${dtype}`);
      }
      const tensor = this.allocate<D>(layout);
      if (layout.count > 0) this.runtime.backend.randn(this.runtime.current.stream, tensor.use(), seed, std);
      return tensor;
    });
  }

  /** A tensor of row-major numbers, rounded to nearest even. */
  tensor<D extends DType>(values: Numbers, shape: readonly number[], dtype: D): Tensor<D> {
    expectMethodArguments("tensor", arguments, 3);
    return attempt("tensor", () => {
      const layout = Layout.checked(shape, dtype);
      return this.upload<D>(encodeAll(values, layout), layout);
    });
  }

  /** A tensor of little-endian, row-major bytes. The caller may reuse `bytes` at once. */
  fromBytes<D extends DType>(bytes: ArrayBufferView | ArrayBufferLike, shape: readonly number[], dtype: D): Tensor<D> {
    expectMethodArguments("fromBytes", arguments, 3);
    return attempt("fromBytes", () => {
      const layout = Layout.checked(shape, dtype);
      if (typeof bytes?.byteLength !== "number") throw unexpected("bytes", "a typed array or an ArrayBuffer", bytes);
      if (bytes.byteLength !== layout.byteLength) {
        const message = `${dtype} ${showShape(shape)} needs ${layout.byteLength} bytes, but ${bytes.byteLength} came`;
        throw new WarpfuseError("ERR_SHAPE", message);
      }
      const [buffer, offset] = ArrayBuffer.isView(bytes) ? [bytes.buffer, bytes.byteOffset] : [bytes, 0];
      return this.upload<D>(new Uint8Array(buffer, offset, bytes.byteLength), layout);
    });
  }

  /** A view of GPU memory that another addon owns. */
  wrap<D extends DType>(memory: ForeignMemory<D>): Tensor<D> {
    expectMethodArguments("wrap", arguments, 1);
    return attempt("wrap", () => {
      const { backend } = this.runtime;
      if (!(backend instanceof CudaBackend)) throw new WarpfuseError("ERR_DEVICE", "only GPU memory can be wrapped");
      expectKeys("the argument", memory as unknown, ["pointer", "shape", "strides", "dtype", "release"]);
      const { pointer, shape, dtype, release = () => {} } = memory;
      const { strides: rowMajor } = Layout.checked(shape, dtype);
      const { strides = rowMajor } = memory;
      if (!Array.isArray(strides) || strides.length !== shape.length) {
        throw unexpected("strides", `${shape.length} integers`, strides);
      }
      for (const stride of strides) expectInteger("each stride", stride, 0);
      if (typeof release !== "function") throw unexpected("release", "a function", release);
      const layout = new Layout(dtype, expectShape(shape), strides);
      const block = { address: typeof pointer === "bigint" ? Number(pointer) : NaN, bytes: layout.extent };
      if (block.address % itemBytes(dtype) !== 0 || !backend.owns(block)) {
        throw unexpected("pointer", `a bigint address of ${layout.extent} bytes of ${dtype} on ${this.id}`, pointer);
      }
      const { current } = this.runtime;
      const storage = new Storage({ ...block, block }, current.captured ? [] : [current], (users) => {
        this.runtime.finished(users).then(release, release);
      });
      return new Tensor<D>(this, storage, layout);
    });
  }
}
