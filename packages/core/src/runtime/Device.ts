import { CudaBackend } from "../cuda/CudaBackend.ts";
import { type DType, isFloat, itemBytes } from "../dtypes/dtype.ts";
import type { Numbers } from "../dtypes/numbers.ts";
import { expectInteger, expectKeys, showShape, unexpected } from "../expectations.ts";
import { limitArguments } from "../surplusArguments.ts";
import { expectShape, Layout } from "../tensor/Layout.ts";
import { encodeAll, Tensor } from "../tensor/Tensor.ts";
import { attempt, WarpfuseError } from "../WarpfuseError.ts";
import type { Backend, DeviceInfo } from "./Backend.ts";
import { Graph } from "./Graph.ts";
import type { MemoryStats } from "./MemoryPool.ts";
import { Runtime } from "./Runtime.ts";
import { Storage } from "./Storage.ts";
import { Stream } from "./Stream.ts";
import { upload } from "./transfers.ts";

export interface RandnOptions {
  /** The same seed gives the same values. Default: a new seed on each call. */
  readonly seed?: number;
  /** The standard deviation. Default: 1. */
  readonly std?: number;
}

export interface ForeignMemory<D extends DType> {
  readonly pointer: bigint;
  readonly shape: readonly number[];
  /** In elements. Default: row-major. */
  readonly strides?: readonly number[];
  readonly dtype: D;
  /** Called once, after the last view is disposed and the work queued on it has ended. */
  readonly release?: () => void;
}

/** The CPU or one GPU. Get one with `device()`. */
export class Device {
  /** The name that `device()` takes: `"cpu"` or `"cuda:N"`. */
  readonly id: string;
  readonly kind: "cpu" | "cuda";
  readonly info: DeviceInfo;
  readonly #runtime: Runtime;
  #captureStream: number | undefined;

  /** @internal */
  constructor(id: string, backend: Backend) {
    this.id = id;
    this.kind = backend.kind;
    this.info = backend.info;
    this.#runtime = new Runtime(backend);
  }

  /** @internal */
  get runtime(): Runtime {
    return this.#runtime;
  }

  /** @internal */
  allocate<D extends DType>(layout: Layout): Tensor<D> {
    return new Tensor<D>(this, this.#runtime.allocate(layout.extent), layout);
  }

  /** A tensor whose values are unspecified. */
  empty<D extends DType>(shape: readonly number[], dtype: D): Tensor<D> {
    return attempt("empty", () => this.allocate<D>(Layout.checked(shape, dtype)));
  }

  /** A tensor whose bytes are all zero. */
  zeros<D extends DType>(shape: readonly number[], dtype: D): Tensor<D> {
    return attempt("zeros", () => {
      const tensor = this.allocate<D>(Layout.checked(shape, dtype));
      this.#runtime.fill(tensor.use(), new Uint8Array(itemBytes(dtype)));
      return tensor;
    });
  }

  /** Normal random values, made on the device, in a float dtype or, rounded and clamped, `int8`. */
  randn<D extends DType>(shape: readonly number[], dtype: D, options: RandnOptions = {}): Tensor<D> {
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
      if (layout.count > 0) this.#runtime.backend.randn(this.#runtime.current.stream, tensor.use(), seed, std);
      return tensor;
    });
  }

  /** A tensor of row-major numbers, rounded to nearest even. */
  tensor<D extends DType>(values: Numbers, shape: readonly number[], dtype: D): Tensor<D> {
    return attempt("tensor", () => {
      const layout = Layout.checked(shape, dtype);
      return upload<D>(this, encodeAll(values, layout), layout);
    });
  }

  /** A tensor of little-endian, row-major bytes. The caller may reuse `bytes` at once. */
  fromBytes<D extends DType>(bytes: ArrayBufferView | ArrayBufferLike, shape: readonly number[], dtype: D): Tensor<D> {
    return attempt("fromBytes", () => {
      const layout = Layout.checked(shape, dtype);
      if (typeof bytes?.byteLength !== "number") throw unexpected("bytes", "a typed array or an ArrayBuffer", bytes);
      if (bytes.byteLength !== layout.byteLength) {
        const message = `${dtype} ${showShape(shape)} needs ${layout.byteLength} bytes, but ${bytes.byteLength} came`;
        throw new WarpfuseError("ERR_SHAPE", message);
      }
      const [buffer, offset] = ArrayBuffer.isView(bytes) ? [bytes.buffer, bytes.byteOffset] : [bytes, 0];
      return upload<D>(this, new Uint8Array(buffer, offset, bytes.byteLength), layout);
    });
  }

  /** A view of GPU memory that another addon owns. */
  wrap<D extends DType>(memory: ForeignMemory<D>): Tensor<D> {
    return attempt("wrap", () => {
      const { backend } = this.#runtime;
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
      const storage = new Storage({ runtime: this.#runtime, block, liveBytes: 0, users: [], release });
      return new Tensor<D>(this, storage, layout);
    });
  }

  memory(): MemoryStats {
    return this.#runtime.pool.stats();
  }

  /** Gives the memory kept for reuse back to the device. Blocks until queued work has ended. */
  trim(): void {
    this.#runtime.refuseInCapture("trim");
    this.#runtime.pool.trim();
  }

  /** Settles when the work queued so far, on every stream, has ended. */
  synchronize(): Promise<void> {
    this.#runtime.refuseInCapture("a wait");
    return this.#runtime.finished();
  }

  /** A new stream. */
  stream(): Stream {
    return new Stream(this.#runtime);
  }

  /** The stream that calls go to now. */
  get currentStream(): Stream {
    return new Stream(this.#runtime, this.#runtime.current);
  }

  /** Records the calls that `fn` makes, without running them. Uploads, readbacks and waits inside it throw. */
  capture<T>(fn: () => T): Graph<T> {
    return new Graph(this.#runtime, this.#streamForCapture(), fn);
  }

  /** @internal As `capture`, but `fn` may call `eager`. */
  captureBreakable<T>(fn: () => T): Graph<T> {
    return new Graph(this.#runtime, this.#streamForCapture(), fn, true);
  }

  #streamForCapture(): number {
    this.#captureStream ??= this.#runtime.backend.createStream();
    return this.#captureStream;
  }
}

limitArguments(Device, {
  empty: 2,
  zeros: 2,
  randn: 3,
  tensor: 3,
  fromBytes: 3,
  wrap: 1,
  memory: 0,
  trim: 0,
  synchronize: 0,
  stream: 0,
  capture: 1,
});
