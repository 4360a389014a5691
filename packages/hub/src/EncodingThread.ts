import { Worker } from "node:worker_threads";
import { type ErrorCode, WarpfuseError } from "@warpfuse/core";
import type { Chat } from "./ChatTemplate.ts";

/** All that a tokenizer is made from, in a form that is quick to send to a thread. */
export interface Recipe {
  readonly definition: string;
  readonly template: unknown;
  readonly tokens: Readonly<Record<string, string>>;
}

export type Answer = Int32Array | { readonly code: ErrorCode; readonly message: string };

/** A copy of a tokenizer on a thread of its own, which answers in order. While idle, it keeps no process alive. */
export class EncodingThread {
  readonly #recipe: Recipe;
  readonly #waiting: { resolve(ids: number[]): void; reject(error: unknown): void }[] = [];
  #worker: Worker | undefined;

  constructor(recipe: Recipe) {
    this.#recipe = recipe;
  }

  encode(input: string | Chat): Promise<number[]> {
    this.#worker ??= this.#start();
    const worker = this.#worker;
    return new Promise((resolve, reject) => {
      worker.postMessage(input);
      worker.ref();
      this.#waiting.push({ resolve, reject });
    });
  }

  /** A later call starts another thread. */
  stop(error: unknown): void {
    void this.#worker?.removeAllListeners("message").terminate();
    this.#worker = undefined;
    for (const { reject } of this.#waiting.splice(0)) reject(error);
  }

  #start(): Worker {
    const worker = new Worker(new URL("encodingWorker.js", import.meta.url), {
      workerData: this.#recipe,
      execArgv: [],
    });
    worker.on("error", (error) => worker === this.#worker && this.stop(error));
    worker.on("message", (answer: Answer) => {
      const caller = this.#waiting.shift();
      if (answer instanceof Int32Array) caller?.resolve([...answer]);
      else caller?.reject(new WarpfuseError(answer.code, answer.message));
      if (this.#waiting.length === 0) worker.unref();
    });
    worker.unref();
    return worker;
  }
}
