import { setImmediate } from "node:timers/promises";
import { type Tensor, WarpfuseError } from "@warpfuse/core";
import type { Engine, Job, Load, Sampling, TakeTokens } from "./Engine.ts";
import type { PassOutput, WriteMasks } from "./Pass.ts";
import { PassChannel } from "./PassChannel.ts";
import type { TakeLogits } from "./prefill.ts";
import type { OpenPass, Runner } from "./Runner.ts";
import { type Planned, Scheduler } from "./Scheduler.ts";
import { Sequence } from "./Sequence.ts";
import { STEP_COSTS } from "./StepTimes.ts";

interface Caller {
  resolve(): void;
  reject(error: unknown): void;
  /** Where the logits go, for a sequence that wants them. */
  readonly logits?: Tensor<"float32"> | undefined;
}

interface Queued {
  readonly planned: Planned;
  readonly output: Promise<PassOutput>;
}

/**
 * Serves overlapping jobs in shared passes. The next pass is queued while the device runs this one.
 *
 * A pass's token masks depend on the tokens and the drafts of the pass before it. So a masked pass is queued in two
 * halves: its forward pass at the usual time, and its sampling once the host has built the masks, which it does while
 * that forward pass runs.
 */
export class BatchingEngine implements Engine {
  readonly vocabulary: number;
  readonly maxContext: number;
  readonly maxRequests: number;
  readonly drafts: number;
  readonly vision: Engine["vision"];
  readonly failure: Promise<unknown>;
  #onFailure!: (error: unknown) => void;
  readonly #runner: Runner;
  readonly #channel: PassChannel | undefined;
  readonly #mostQueued: number;
  readonly #callers = new Map<Sequence, Caller>();
  #scheduler: Scheduler;
  /** The passes under way, the oldest first. */
  #queued: Queued[] = [];
  /** A masked pass behind those, which waits for its masks. */
  #open: { readonly planned: Planned; readonly half: OpenPass } | undefined;
  #isServing = false;
  /** Why it takes no more jobs. */
  #closed: { readonly error: unknown } | undefined;

  /** On the CPU a pass is done once it is queued, so by default none is queued behind it. */
  constructor(runner: Runner, mostQueued = runner.device.kind === "cuda" ? 2 : 1) {
    const { config, ranks } = runner.machine.model;
    this.vocabulary = config.vocabulary;
    this.maxContext = runner.capacity.maxContext;
    this.maxRequests = runner.capacity.requests;
    this.drafts = runner.capacity.drafts;
    this.vision = runner.machine.tower?.vision;
    this.failure = new Promise((resolve) => {
      this.#onFailure = resolve;
    });
    this.#runner = runner;
    this.#mostQueued = mostQueued;
    this.#scheduler = this.#newScheduler();
    this.#channel = ranks && new PassChannel(ranks, (error) => this.#fail(error));
  }

  get load(): Load {
    return this.#scheduler.load;
  }

  async run(job: Job, take: TakeTokens): Promise<void> {
    await this.#submit(new Sequence(job, take));
  }

  async logits(ids: readonly number[]): Promise<Tensor<"float32">> {
    this.#expectOpen();
    using all = this.#runner.device.empty([ids.length, this.vocabulary], "float32");
    const job = { prompt: ids, maxTokens: 0, endTokens: new Set<number>(), sampling: {} as Sampling };
    await this.#submit(new Sequence(job, () => undefined, true), all);
    return all.contiguous();
  }

  async follow(): Promise<void> {
    const channel = this.#channel;
    if (!channel || channel.isLeader) throw new WarpfuseError("ERR_ARGUMENT", "only ranks other than 0 follow");
    if (this.#isServing) throw new WarpfuseError("ERR_ARGUMENT", "this rank already follows");
    this.#isServing = true;
    // Nobody reads the outputs here: a failure on the device also fails the wait for the next pass.
    for await (const pass of channel.passes()) this.#runner.run(pass);
  }

  dispose(): void {
    try {
      // The other ranks have queued the whole of an open pass, and hear nothing until it is done.
      if (this.#channel) this.#finishPass();
      if (!this.#closed) this.#channel?.close();
    } finally {
      this.#closed = { error: new WarpfuseError("ERR_DISPOSED", "the model is disposed") };
      this.#fail(this.#closed.error);
      this.#runner[Symbol.dispose]();
    }
  }

  #newScheduler(): Scheduler {
    return new Scheduler(this.#runner.capacity, STEP_COSTS[this.#runner.device.kind]);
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
    this.#scheduler = this.#newScheduler();
    this.#queued = [];
    this.#open = undefined;
    this.#channel?.stopHeartbeat();
    if (this.#closed || !(this.#channel || (error as WarpfuseError).code === "ERR_CUDA")) return;
    this.#closed = { error };
    this.#onFailure(error);
  }

  async #serve(): Promise<void> {
    this.#isServing = true;
    try {
      do {
        // Lets calls that were made together share a pass, and replies and aborts be heard between passes.
        await setImmediate();
        while (!this.#open && this.#queued.length < this.#mostQueued) {
          const planned = this.#scheduler.next();
          if (!planned) break;
          this.#queue(planned);
        }
        await this.#advance();
      } while (this.#open || this.#queued.length > 0 || this.#callers.size > 0);
    } catch (error) {
      this.#fail(error);
    } finally {
      this.#isServing = false;
    }
  }

  #queue(planned: Planned): void {
    const { pass, runs } = planned;
    this.#channel?.send(pass);
    const takeLogits: TakeLogits = (n, first, logits) => {
      const all = this.#callers.get(runs[n].sequence)?.logits;
      if (pass.kind === "prefill") all?.narrow(0, pass.chunks[n].first + first, logits.shape[0]).copyFrom(logits);
    };
    if (pass.isMasked) {
      this.#open = { planned, half: this.#runner.open(pass, takeLogits) };
      this.#channel?.pauseHeartbeat();
    } else this.#queued.push({ planned, output: this.#runner.run(pass, takeLogits) });
  }

  /** Waits for the oldest pass and settles it. Finishes the open pass, if that is next. */
  async #advance(): Promise<void> {
    const oldest = this.#queued.shift();
    const open = this.#queued.length === 0 ? this.#open : undefined;
    // One wait for both lets the masks be built before the callers, who are about to get tokens, have the thread.
    const [output, draftsAt] = await Promise.all([oldest?.output, open?.half.drafts]);
    for (const sequence of oldest && output ? this.#scheduler.settle(oldest.planned, output) : []) {
      if (sequence.failure) this.#reject(sequence, sequence.failure.error);
      this.#callers.get(sequence)?.resolve();
      this.#callers.delete(sequence);
    }
    if (open && draftsAt) this.#finishPass(this.#scheduler.masksOf(open.planned, draftsAt));
  }

  #finishPass(writeMasks?: WriteMasks): void {
    if (!this.#open) return;
    const { planned, half } = this.#open;
    this.#open = undefined;
    this.#queued.push({ planned, output: half.finish(writeMasks) });
    this.#channel?.resumeHeartbeat();
  }
}
