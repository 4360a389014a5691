import { Worker } from "node:worker_threads";
import type { Chat } from "./Chat.ts";
import { type Answer, idsOf } from "./encodingAnswers.ts";
import type { Recipe } from "./PromptWriter.ts";

export interface EncodingJob {
  readonly input: string | Chat;
  readonly maxTokens: number;
}

interface Caller {
  readonly job: EncodingJob;
  readonly signal: AbortSignal | undefined;
  resolve(ids: number[]): void;
  reject(error: unknown): void;
}

/** A copy of a tokenizer on a thread of its own, which answers in order. While idle, it keeps no process alive. */
export class EncodingThread {
  readonly #recipe: Recipe;
  /** The thread has only the first, so that the others can still be given up. */
  readonly #waiting: Caller[] = [];
  #worker: Worker | undefined;

  constructor(recipe: Recipe) {
    this.#recipe = recipe;
  }

  encode(job: EncodingJob, signal?: AbortSignal): Promise<number[]> {
    return new Promise((resolve, reject) => {
      if (this.#waiting.push({ job, signal, resolve, reject }) === 1) this.#sendNext();
    });
  }

  /** A later call starts another thread. */
  stop(error: unknown): void {
    void this.#worker?.removeAllListeners("message").terminate();
    this.#worker = undefined;
    for (const { reject } of this.#waiting.splice(0)) reject(error);
  }

  #sendNext(): void {
    while (this.#waiting[0]?.signal?.aborted) {
      const { reject, signal } = this.#waiting.shift() as Caller;
      reject(signal?.reason);
    }
    this.#worker?.unref();
    if (this.#waiting.length === 0) return;
    this.#worker ??= this.#start();
    this.#worker.ref();
    this.#worker.postMessage(this.#waiting[0].job);
  }

  #start(): Worker {
    const worker = new Worker(new URL("encodingWorker.js", import.meta.url), {
      workerData: this.#recipe,
      execArgv: [],
    });
    worker.on("error", (error) => worker === this.#worker && this.stop(error));
    worker.on("message", (answer: Answer) => {
      const caller = this.#waiting.shift();
      try {
        caller?.resolve(idsOf(answer));
      } catch (error) {
        caller?.reject(error);
      }
      this.#sendNext();
    });
    return worker;
  }
}
