import { PAGE_SIZE } from "../models/Cache.ts";
import { type PromptPicture, shiftAt } from "../models/Vision.ts";
import type { Job, TakeTokens, TokenLogprob } from "./Engine.ts";
import { DEVICE_END_TOKENS, type FirstRow, type Row } from "./Pass.ts";
import type { Lease } from "./PrefixCache.ts";
import { Repeats } from "./Repeats.ts";
import { TokenConstraint } from "./TokenConstraint.ts";

/** How many tokens a prompt can take from the cache, in full pages, if it shares `length` with a cached one. */
export function reusableLength(length: number): number {
  return Math.max(Math.floor((length - 1) / PAGE_SIZE), 0) * PAGE_SIZE;
}

/** A job and its tokens so far. */
export class Sequence {
  readonly job: Job;
  readonly scope: string;
  readonly tokens: number[];
  readonly pictures: readonly PromptPicture[];
  readonly repeats: Repeats;
  /** The length at which it ends. */
  readonly limit: number;
  /** Whether its caller wants the logits at every position of the prompt. */
  readonly wantsLogits: boolean;
  /** How many of the prompt's tokens the cache had, when the job first ran. */
  cachedTokens: number | undefined;
  /** While it waits: how many tokens it would have to prefill, when the cache was last asked. */
  uncachedTokens = 0;
  /** What its grammar or its caller threw. That ends it, and no other sequence. */
  failure: { readonly error: unknown } | undefined;
  readonly #take: TakeTokens;
  readonly #constraint: TokenConstraint;
  readonly #deviceEndTokens: readonly number[];
  /** Collects the prompt's log probabilities until they are handed over. */
  #promptLogprobs: TokenLogprob[] | undefined;

  constructor(job: Job, take: TakeTokens, wantsLogits = false) {
    this.job = job;
    this.scope = job.cacheScope ?? "";
    this.tokens = [...job.prompt];
    this.pictures = job.pictures ?? [];
    this.repeats = new Repeats(this.tokens);
    this.limit = job.prompt.length + job.maxTokens;
    this.wantsLogits = wantsLogits;
    this.#take = take;
    this.#constraint = new TokenConstraint(job);
    this.#deviceEndTokens = [...job.endTokens].slice(0, DEVICE_END_TOKENS);
    this.#promptLogprobs = job.promptLogprobs === undefined ? undefined : [];
  }

  /** Where recurrent states are worth keeping: where the job says, and at the prompt's end unless one is near it. */
  get snapshotPoints(): number[] {
    const { prompt, snapshotPoints = [] } = this.job;
    const isNearEnd = snapshotPoints.some((it) => prompt.length - it < PAGE_SIZE);
    return [...snapshotPoints, ...(isNearEnd ? [] : [prompt.length])].map(reusableLength);
  }

  /** Whether the device, too, knows that it has ended, and so has left its state alone since. */
  get hasEndedOnDevice(): boolean {
    return this.tokens.length === this.limit || this.#deviceEndTokens.includes(this.tokens.at(-1) as number);
  }

  get isMasked(): boolean {
    return this.#constraint.isActive;
  }

  /** The job's `promptLogprobs`, as long as those are still to be handed over. */
  get pendingPromptLogprobs(): number | undefined {
    return this.#promptLogprobs && this.job.promptLogprobs;
  }

  /** Whether every position of the prompt must be computed, so that none may come from the cache. */
  get scoresPrompt(): boolean {
    return this.wantsLogits || this.#promptLogprobs !== undefined;
  }

  rowIn({ slot, pages }: Lease): Row {
    const { sampling, logprobs, logitBias } = this.job;
    const isBiased = Boolean(logitBias?.size);
    return {
      slot,
      pages: [...pages],
      limit: this.limit,
      shift: shiftAt(this.pictures, this.tokens.length),
      endTokens: this.#deviceEndTokens,
      sampling,
      isBiased,
      logprobs,
    };
  }

  firstRowIn(lease: Lease): FirstRow {
    const { prompt, sampling, logitBias } = this.job;
    const hasPenalties = sampling.presencePenalty || sampling.frequencyPenalty || sampling.repetitionPenalty !== 1;
    const history = hasPenalties ? { prompt, generated: this.tokens.slice(prompt.length) } : undefined;
    return { ...this.rowIn(lease), history, logitBias };
  }

  /** The masks for its next token and for those after its drafts. It must have had all its earlier passes' tokens. */
  fillMasks(drafts: readonly number[], maskAt: (t: number) => Int32Array): void {
    try {
      if (this.isMasked) this.#constraint.fillMasks(drafts, maskAt);
    } catch (error) {
      this.failure = { error };
    }
  }

  /** Takes the log probabilities of the prompt's tokens from `first + 1` on. */
  addPromptLogprobs(first: number, logprobs: readonly TokenLogprob[]): void {
    const all = this.#promptLogprobs ?? [];
    for (const [i, logprob] of logprobs.entries()) all[first + i] = logprob;
  }

  /** Tells the caller how far the prompt has come. A sequence that is prefilled again during its reply says nothing. */
  reportPrefilled(done: number): void {
    const { prompt, onPromptProgress } = this.job;
    try {
      if (this.tokens.length === prompt.length) onPromptProgress?.({ done, total: prompt.length });
    } catch (error) {
      this.failure = { error };
    }
  }

  /** Hands a pass's tokens to the caller, and appends those that it keeps. */
  add(
    sampled: readonly number[],
    logprobs?: readonly TokenLogprob[],
    drafts = 0,
  ): { readonly kept: number; readonly hasEnded: boolean } {
    try {
      if (this.failure) throw this.failure.error;
      const end = sampled.findIndex((it) => this.job.endTokens.has(it));
      const tokens = end < 0 ? sampled : sampled.slice(0, end + 1);
      this.#constraint.advance(tokens);
      const promptLogprobs = this.#promptLogprobs;
      this.#promptLogprobs = undefined;
      const stop = this.#take({ tokens, logprobs, promptLogprobs, drafts, cachedTokens: this.cachedTokens ?? 0 });
      const kept = stop ?? tokens.length;
      this.tokens.push(...tokens.slice(0, kept));
      return { kept, hasEnded: stop !== undefined || end >= 0 || this.tokens.length >= this.limit };
    } catch (error) {
      this.failure = { error };
      return { kept: 0, hasEnded: true };
    }
  }
}
