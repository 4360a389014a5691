import { unexpected } from "../expectations.ts";
import { WarpfuseError } from "../WarpfuseError.ts";
import { ArenaMemory } from "./ArenaMemory.ts";
import type { Runtime } from "./Runtime.ts";

const forgotten = new FinalizationRegistry((memory: ArenaMemory) => {
  // A finalizer must not throw. A faulted GPU is reported by the next call.
  try {
    memory.release();
  } catch {}
});

/** Memory for graphs that never run at once, from `device.arena()`. Together they cost what the largest does. */
export class Arena implements Disposable {
  readonly #runtime: Runtime;
  #memory: ArenaMemory | undefined;

  /** @internal */
  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.#memory = new ArenaMemory(runtime.pool, runtime.backend.reserve(), runtime.queues);
    forgotten.register(this, this.#memory, this);
  }

  /** @internal */
  static memoryOf(arena: unknown, runtime: Runtime): ArenaMemory {
    if (!(arena instanceof Arena)) throw unexpected("arena", "what device.arena() gave", arena);
    if (arena.#runtime !== runtime) throw new WarpfuseError("ERR_DEVICE", "the arena is another device's");
    if (!arena.#memory) throw new WarpfuseError("ERR_DISPOSED", "the arena is disposed");
    return arena.#memory;
  }

  /** What its largest graph needs. */
  get bytes(): number {
    return this.#memory?.bytes ?? 0;
  }

  /** Takes no more graphs. The memory goes back once those it has, and their results, are disposed. */
  dispose(): void {
    forgotten.unregister(this);
    this.#memory?.release();
    this.#memory = undefined;
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}
