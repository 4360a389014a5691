import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { refusal } from "../limits.ts";
import type { Task } from "./messages.ts";

const HEAP_MIB = 512;

/** A thread that does tasks in order. It starts with the first, and keeps no process alive while it is idle. */
export class TaskThread {
  readonly #disposal: AbortSignal;
  #worker: Worker | undefined;
  #last: Promise<unknown> = Promise.resolve();

  constructor(disposal: AbortSignal) {
    this.#disposal = disposal;
    disposal.addEventListener("abort", () => this.#worker?.terminate());
  }

  /** `check` is called when the task's turn comes, and throws to drop it. */
  run<Result>(task: Task, check?: () => void): Promise<Result> {
    const result = this.#last.then(() => {
      this.#disposal.throwIfAborted();
      check?.();
      return this.#send<Result>(task);
    });
    this.#last = result.then(
      () => {},
      () => {},
    );
    return result;
  }

  async #send<Result>(task: Task): Promise<Result> {
    this.#worker ??= new Worker(new URL("worker.js", import.meta.url), {
      execArgv: [],
      resourceLimits: { maxOldGenerationSizeMb: HEAP_MIB },
    });
    const worker = this.#worker;
    try {
      worker.ref();
      worker.postMessage(task);
      const [result] = await once(worker, "message", { signal: this.#disposal });
      return result;
    } catch (error) {
      // The next task gets a new thread.
      this.#worker = undefined;
      this.#disposal.throwIfAborted();
      const isFull = (error as NodeJS.ErrnoException).code === "ERR_WORKER_OUT_OF_MEMORY";
      throw isFull ? refusal(`the schema takes more than the limit of ${HEAP_MIB} MiB to compile`) : error;
    } finally {
      worker.unref();
    }
  }
}
