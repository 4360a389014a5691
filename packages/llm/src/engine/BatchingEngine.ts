import { setImmediate } from "node:timers/promises";
import { type Tensor, WarpfuseError } from "@warpfuse/core";
import type { Engine, Job, Load, Sampling, TakeTokens } from "./Engine.ts";
import { PassChannel } from "./PassChannel.ts";
import type { PassResult, Runner } from "./Runner.ts";
import { type Planned, Scheduler } from "./Scheduler.ts";
import { Sequence } from "./Sequence.ts";

interface Caller {
  resolve(): void;
  reject(error: unknown): void;
  /** Where a scored sequence's logits go. */
  readonly logits?: Tensor<"float32"> | undefined;
}

type Queued = readonly [Planned, PassResult["made"]];

/** Serves overlapping jobs in shared passes. The next pass is queued while the device runs this one. */
export class BatchingEngine implements Engine {
  readonly vocabulary: number;
  readonly maxContext: number;
  readonly maxRequests: number;
  readonly drafts: number;
  readonly failure: Promise<unknown>;
  #onFailure!: (error: unknown) => void;
  readonly #runner: Runner;
  readonly #channel: PassChannel | undefined;
  readonly #mostQueued: number;
  readonly #callers = new Map<Sequence, Caller>();
  #scheduler: Scheduler;
  #isServing = false;
  /** Why it takes no more jobs. */
  #closed: { readonly error: unknown } | undefined;

  /** On the CPU a pass is done once it is queued, so by default none is queued behind it. */
  constructor(runner: Runner, mostQueued = runner.device.kind === "cuda" ? 2 : 1) {
    const { config, ranks } = runner.machine.model;
    this.vocabulary = config.vocabulary;
    ({ maxContext: this.maxContext, requests: this.maxRequests, drafts: this.drafts } = runner.capacity);
    this.failure = new Promise((resolve) => {
      this.#onFailure = resolve;
    });
    this.#runner = runner;
    this.#mostQueued = mostQueued;
    this.#scheduler = new Scheduler(runner.capacity);
    this.#channel = ranks && new PassChannel(ranks, (error) => this.#fail(error));
  }

  get load(): Load {
    return this.#scheduler.load;
  }

  async run(job: Job, take: TakeTokens): Promise<void> {
    const sequence: Sequence = new Sequence(job, (progress) => {
      try {
        return take(progress);
      } catch (error) {
        this.#reject(sequence, error);
        return 0;
      }
    });
    await this.#submit(sequence);
  }

  async logits(ids: readonly number[]): Promise<Tensor<"float32">> {
    this.#expectOpen();
    using all = this.#runner.device.empty([ids.length, this.vocabulary], "float32");
    await this.#submit(
      new Sequence({ prompt: ids, maxTokens: 0, endTokens: new Set(), sampling: {} as Sampling }),
      all,
    );
    return all.contiguous();
  }

  async follow(): Promise<void> {
    const channel = this.#channel;
    if (!channel || channel.isLeader) throw new WarpfuseError("ERR_ARGUMENT", "only ranks other than 0 follow");
    if (this.#isServing) throw new WarpfuseError("ERR_ARGUMENT", "this rank already follows");
    this.#isServing = true;
    // A failure on the device also fails the wait for the next pass.
    for await (const pass of channel.passes()) this.#runner.run(pass).made.catch(() => {});
  }

  dispose(): void {
    if (!this.#closed) this.#channel?.close();
    this.#closed = { error: new WarpfuseError("ERR_DISPOSED", "the model is disposed") };
    this.#fail(this.#closed.error);
    this.#runner[Symbol.dispose]();
  }

  #expectOpen(): void {
    if (this.#closed) throw this.#closed.error;
    if (this.#channel?.isLeader === false) {
      throw new WarpfuseError("ERR_ARGUMENT", "only rank 0 takes requests; the other ranks call follow()");
    }
  }

  async #submit(sequence: Sequence, logits?: Tensor<"float32">): Promise<void> {
    const { signal } = sequence.job;
    this.#expectOpen();
    signal?.throwIfAborted();
    const abort = (): void => this.#reject(sequence, signal?.reason);
    signal?.addEventListener("abort", abort);
    try {
      await new Promise<void>((resolve, reject) => {
        this.#callers.set(sequence, { resolve, reject, logits });
        this.#scheduler.add(sequence);
        if (!this.#isServing) void this.#serve();
      });
    } finally {
      signal?.removeEventListener("abort", abort);
    }
  }

  #reject(sequence: Sequence, error: unknown): void {
    this.#scheduler.remove(sequence);
    this.#callers.get(sequence)?.reject(error);
    this.#callers.delete(sequence);
  }

  /** A pass that failed may have left anything in the cache, so that starts anew. Ranks and GPUs cannot recover. */
  #fail(error: unknown): void {
    for (const sequence of this.#callers.keys()) this.#reject(sequence, error);
    this.#scheduler = new Scheduler(this.#runner.capacity);
    this.#channel?.fallSilent();
    if (this.#closed || !(this.#channel || (error as WarpfuseError).code === "ERR_CUDA")) return;
    this.#closed = { error };
    this.#onFailure(error);
  }

  #queue(planned: Planned): Queued {
    const { pass, runs } = planned;
    this.#channel?.send(pass);
    const { made, logits } = this.#runner.run(pass);
    // If the pass before it fails, nobody waits for this one.
    made.catch(() => {});
    if (pass.kind === "scoring" && logits) {
      const all = this.#callers.get(runs[0].sequence)?.logits;
      all?.narrow(0, pass.chunks[0].first, logits.shape[0]).copyFrom(logits).dispose();
    }
    return [planned, made];
  }

  async #serve(): Promise<void> {
    this.#isServing = true;
    const queued: Queued[] = [];
    try {
      do {
        // Lets calls that were made together share a pass, and replies and aborts be heard between passes.
        await setImmediate();
        while (queued.length < this.#mostQueued) {
          const planned = this.#scheduler.next();
          if (!planned) break;
          queued.push(this.#queue(planned));
        }
        if (queued.length > 0) await this.#settle(queued.shift() as Queued);
      } while (queued.length > 0 || this.#callers.size > 0);
    } catch (error) {
      this.#fail(error);
    } finally {
      this.#isServing = false;
    }
  }

  async #settle([planned, reading]: Queued): Promise<void> {
    const made = await reading;
    for (const sequence of this.#scheduler.settle(planned, made)) {
      this.#callers.get(sequence)?.resolve();
      this.#callers.delete(sequence);
    }
  }
}
