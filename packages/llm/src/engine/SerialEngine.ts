import { Readable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { type Tensor, WarpfuseError } from "@warpfuse/core";
import type { Engine, Job } from "./Engine.ts";
import { CHUNK_ROWS } from "./fitContext.ts";
import type { Runner } from "./Runner.ts";

function disposed(): WarpfuseError {
  return new WarpfuseError("ERR_DISPOSED", "the model is disposed");
}

/** Serves jobs one at a time, in the order they came. */
export class SerialEngine implements Engine {
  readonly vocabulary: number;
  readonly maxContext: number;
  readonly #runner: Runner;
  /** The output of each job that waits or runs. Destroying it ends the job. */
  readonly #unfinished = new Set<Readable>();
  #lastTurn: Promise<unknown> = Promise.resolve();
  #isDisposed = false;

  constructor(runner: Runner) {
    this.vocabulary = runner.model.config.vocabulary;
    this.maxContext = runner.maxContext;
    this.#runner = runner;
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#lastTurn.then(work);
    this.#lastTurn = result.catch(() => {});
    return result;
  }

  /** A job does not wait for its reader, so one that is read slowly, or never again, holds up no other. */
  async *run(job: Job): AsyncIterable<readonly number[]> {
    const { signal } = job;
    if (this.#isDisposed) throw disposed();
    signal?.throwIfAborted();
    const passes = new Readable({ objectMode: true, read() {}, signal });
    this.#unfinished.add(passes);
    this.#inTurn(() => this.#generate(job, passes))
      .then(
        () => passes.push(null),
        (error) => passes.destroy(error),
      )
      .finally(() => this.#unfinished.delete(passes));
    try {
      yield* passes;
    } catch (error) {
      signal?.throwIfAborted();
      throw error;
    }
  }

  async #generate({ prompt, maxTokens, endTokens, sampling }: Job, passes: Readable): Promise<void> {
    const runner = this.#runner;
    for (let first = 0; first < prompt.length && maxTokens > 0 && !passes.destroyed; first += CHUNK_ROWS) {
      const isLast = first + CHUNK_ROWS >= prompt.length;
      using logits = runner.prefill(prompt.slice(first, first + CHUNK_ROWS), first, isLast ? 1 : 0);
      if (isLast) runner.chooseFirst(logits, prompt, sampling);
      else await this.#breathe();
    }
    for (let made = 1; made <= maxTokens && !passes.destroyed; made++) {
      // The next step is queued behind the readback, so the device works while the host waits. If this token ends the
      // job that step is wasted, but harmless: the next job starts from a cleared state.
      const reading = runner.token.toArray();
      const [[token]] = await Promise.all([reading, made < maxTokens && this.#step(prompt.length + made - 1)]);
      passes.push([token]);
      if (endTokens.has(token)) return;
      await setImmediate();
    }
  }

  /** Async, so that a failure joins that of the readback beside it. */
  async #step(position: number): Promise<void> {
    this.#runner.step(position);
  }

  /** Between a prompt's chunks: lets an abort be heard before the whole prompt is queued. */
  async #breathe(): Promise<void> {
    await this.#runner.device.currentStream.synchronize();
    await setImmediate();
  }

  logits(ids: readonly number[]): Promise<Tensor<"float32">> {
    return this.#inTurn(async () => {
      if (this.#isDisposed) throw disposed();
      using all = this.#runner.device.empty([ids.length, this.vocabulary], "float32");
      for (let first = 0; first < ids.length; first += CHUNK_ROWS) {
        const chunk = ids.slice(first, first + CHUNK_ROWS);
        using logits = this.#runner.prefill(chunk, first, chunk.length);
        all.narrow(0, first, chunk.length).copyFrom(logits).dispose();
      }
      return all.contiguous();
    });
  }

  dispose(): void {
    this.#isDisposed = true;
    for (const passes of this.#unfinished) passes.destroy(disposed());
    this.#runner[Symbol.dispose]();
  }
}
