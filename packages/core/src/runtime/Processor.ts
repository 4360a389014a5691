import { expectKeys } from "../expectations.ts";
import { expectMethodArguments } from "../surplusArguments.ts";
import { attempt } from "../WarpfuseError.ts";
import { Arena } from "./Arena.ts";
import type { Backend, DeviceInfo } from "./Backend.ts";
import { Graph } from "./Graph.ts";
import type { MemoryStats } from "./MemoryPool.ts";
import { Runtime } from "./Runtime.ts";
import { Stream } from "./Stream.ts";

export interface CaptureOptions {
  /** Where the graph's temporaries and results lie. Default: memory of its own. */
  readonly arena?: Arena;
}

/** The part of a device that knows no tensors: its memory, streams and graphs. */
export class Processor {
  /** The name that `device()` takes: `"cpu"` or `"cuda:N"`. */
  readonly id: string;
  readonly kind: "cpu" | "cuda";
  readonly info: DeviceInfo;
  readonly #runtime: Runtime;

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
    return this.#runtime.wait();
  }

  /** A new stream. */
  stream(): Stream {
    return new Stream(this.#runtime);
  }

  /** The stream that calls go to now. */
  get currentStream(): Stream {
    return new Stream(this.#runtime, this.#runtime.current);
  }

  /** New memory for graphs to share. */
  arena(): Arena {
    return new Arena(this.#runtime);
  }

  /** Records the calls that `fn` makes, without running them. Uploads, readbacks and waits inside it throw. */
  capture<T>(fn: () => T, options: CaptureOptions = {}): Graph<T> {
    expectMethodArguments("capture", arguments, 2);
    attempt("capture", () => expectKeys("options", options as unknown, ["arena"]));
    return this.record(fn, options.arena, false);
  }

  /** @internal If `isBreakable`, `fn` may call `eager`. */
  record<T>(fn: () => T, arena: Arena | undefined, isBreakable: boolean): Graph<T> {
    const memory = arena === undefined ? undefined : attempt("capture", () => Arena.memoryOf(arena, this.#runtime));
    return new Graph(this.#runtime, fn, memory, isBreakable);
  }
}
