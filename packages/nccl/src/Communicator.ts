import { type Device, type DType, scope, type Tensor, WarpfuseError } from "@warpfuse/core";
import {
  attempt,
  expectDims,
  expectInteger,
  expectKeys,
  expectMethodArguments,
  expectSameDType,
  expectTensor,
  listed,
  oneOf,
  product,
  shapeError,
  showShape,
} from "@warpfuse/core/kit";
import type { Connection } from "./Connection.ts";
import type { Place } from "./launcher.ts";

export interface CollectiveOptions<D extends DType> {
  /** Takes the result. It may be the input itself. */
  readonly out?: Tensor<D>;
}

export interface ReduceOptions<D extends DType> extends CollectiveOptions<D> {
  /** Default: `"sum"`. */
  readonly op?: (typeof REDUCTIONS)[number];
}

/** In the order of NCCL's numbers for them. */
const REDUCTIONS = ["sum", "product", "max", "min", "mean"] as const;
const TYPES: Partial<Record<DType, number>> = {
  int8: 0,
  uint8: 1,
  int32: 2,
  int64: 4,
  float16: 6,
  float32: 7,
  float64: 8,
  bfloat16: 9,
};

type Counted = { count: number; type: number; argument?: number };

function asBytes(x: Tensor, argument?: number): Counted {
  return { count: x.byteLength, type: TYPES.uint8 as number, argument };
}

function asNumbers(dtype: DType, shape: readonly number[], op: unknown): Counted {
  const type = TYPES[dtype];
  if (type === undefined)
    throw new WarpfuseError("ERR_DTYPE", `x must be ${listed(Object.keys(TYPES))}, but is ${dtype}`);
  return { count: product(shape), type, argument: REDUCTIONS.indexOf(oneOf(...REDUCTIONS)(op, "op")) };
}

/** A group of ranks. Every rank must make the same calls in the same order. They go to the current stream. */
export class Communicator implements AsyncDisposable {
  readonly rank: number;
  readonly size: number;
  readonly device: Device;
  readonly #connection: Connection;
  #leaving: Promise<void> | undefined;

  /** @internal */
  constructor(connection: Connection, device: Device, { rank, size }: Place) {
    this.rank = rank;
    this.size = size;
    this.device = device;
    this.#connection = connection;
  }

  #collective<D extends DType>(
    name: string,
    x: Tensor<D>,
    options: CollectiveOptions<D>,
    more: string[],
    describe: () => [shape: readonly number[], Counted],
  ): Tensor<D> {
    return attempt(name, () => {
      expectKeys("options", options as unknown, ["out", ...more]);
      const { out } = options;
      for (const [what, tensor] of Object.entries({ x, ...(out !== undefined && { out }) })) {
        expectTensor(what, tensor);
        if (tensor.device === this.device) continue;
        throw new WarpfuseError(
          "ERR_DEVICE",
          `${what} is on ${tensor.device.id}, but the communicator is on ${this.device.id}`,
        );
      }
      const [shape, counted] = describe();
      expectSameDType({ x, out });
      expectDims("out", out, shape);
      return scope(() => {
        const source = x.contiguous();
        // NCCL allows only some overlaps, so it writes to `out` directly only where that is apart or the very same.
        const apart = out?.isContiguous ? Number(out.pointer - source.pointer) : NaN;
        const isSame = apart === 0 && out?.byteLength === x.byteLength;
        const isDirect = out && (isSame || apart >= x.byteLength || -apart >= out.byteLength);
        const target = isDirect ? out.contiguous() : this.device.empty(shape, x.dtype);
        this.#connection.run(`nccl${name[0].toUpperCase()}${name.slice(1)}`, {
          ...counted,
          source: Number(source.pointer),
          target: Number(target.pointer),
        });
        return out && !isDirect ? out.copyFrom(target).reshape(shape) : target;
      });
    });
  }

  /** The reduction of every rank's `x`. */
  allReduce<D extends DType>(x: Tensor<D>, options: ReduceOptions<D> = {}): Tensor<D> {
    expectMethodArguments("allReduce", arguments, 2);
    return this.#collective("allReduce", x, options, ["op"], () => [x.shape, asNumbers(x.dtype, x.shape, options.op)]);
  }

  /** Every rank's `x`, one after another along the first axis. */
  allGather<D extends DType>(x: Tensor<D>, options: CollectiveOptions<D> = {}): Tensor<D> {
    expectMethodArguments("allGather", arguments, 2);
    return this.#collective("allGather", x, options, [], () => [
      [this.size * (x.shape[0] ?? 1), ...x.shape.slice(1)],
      asBytes(x),
    ]);
  }

  /** This rank's equal share, along the first axis, of the reduction of every rank's `x`. */
  reduceScatter<D extends DType>(x: Tensor<D>, options: ReduceOptions<D> = {}): Tensor<D> {
    expectMethodArguments("reduceScatter", arguments, 2);
    return this.#collective("reduceScatter", x, options, ["op"], () => {
      if (x.shape[0] % this.size !== 0)
        throw shapeError(`${this.size} ranks cannot share the first axis of ${showShape(x.shape)} equally`);
      const shape = x.shape.with(0, x.shape[0] / this.size);
      return [shape, asNumbers(x.dtype, shape, options.op)];
    });
  }

  /** The `x` of rank `root`, by default 0. */
  broadcast<D extends DType>(x: Tensor<D>, options: CollectiveOptions<D> & { readonly root?: number } = {}): Tensor<D> {
    expectMethodArguments("broadcast", arguments, 2);
    return this.#collective("broadcast", x, options, ["root"], () => [
      x.shape,
      asBytes(x, expectInteger("root", options.root ?? 0, 0, this.size - 1)),
    ]);
  }

  /** Waits for queued work and its sends, disposes the graphs that hold this communicator, and leaves the group. */
  async dispose(): Promise<void> {
    this.#leaving ??= this.device.synchronize().then(
      () => this.#connection.leave(),
      () => this.#connection.close(),
    );
    await this.#leaving;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.dispose();
  }
}
