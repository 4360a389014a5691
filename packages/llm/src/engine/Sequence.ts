import { PAGE_SIZE } from "../models/Cache.ts";
import type { Job, TakeTokens, TokenLogprob } from "./Engine.ts";
import { DEVICE_END_TOKENS, type Ending, type Row } from "./Pass.ts";
import type { Lease } from "./PrefixCache.ts";

/** The end of the last page that a prompt can reuse, if it shares `length` tokens with a cached one. */
export function reusable(length: number): number {
  return Math.max(Math.floor((length - 1) / PAGE_SIZE), 0) * PAGE_SIZE;
}

/** A job and its tokens so far. Without `take`, its prompt is only scored. */
export class Sequence {
  readonly job: Job;
  readonly take: TakeTokens | undefined;
  readonly scope: string;
  readonly tokens: number[];
  readonly limit: number;
  /** Those of the prompt that the cache had, when the job first ran. */
  cachedTokens: number | undefined;
  readonly #deviceEnds: readonly number[];

  constructor(job: Job, take?: TakeTokens) {
    this.job = job;
    this.take = take;
    this.scope = job.cacheScope ?? "";
    this.tokens = [...job.prompt];
    this.limit = job.prompt.length + job.maxTokens;
    this.#deviceEnds = [...job.endTokens].slice(0, DEVICE_END_TOKENS);
  }

  /** Where recurrent states are worth keeping: at the job's marks, and at the prompt's end unless one is near it. */
  get marks(): number[] {
    const { prompt, marks = [] } = this.job;
    const isNearEnd = marks.some((it) => prompt.length - it < PAGE_SIZE);
    return [...marks, ...(isNearEnd ? [] : [prompt.length])].map(reusable);
  }

  /** Whether the device, too, knows that it has ended, and so has left its state alone since. */
  get isHalted(): boolean {
    return this.tokens.length === this.limit || this.#deviceEnds.includes(this.tokens.at(-1) as number);
  }

  rowIn({ slot, pages }: Lease): Row {
    const { sampling, logprobs } = this.job;
    return { slot, pages: [...pages], limit: this.limit, endTokens: this.#deviceEnds, sampling, logprobs };
  }

  endingIn(lease: Lease): Ending {
    const { prompt, sampling } = this.job;
    const hasPenalties = sampling.presencePenalty || sampling.frequencyPenalty || sampling.repetitionPenalty !== 1;
    const history = hasPenalties ? { prompt, generated: this.tokens.slice(prompt.length) } : undefined;
    return { ...this.rowIn(lease), history };
  }

  /** Adds what the job keeps of a pass's tokens. */
  add(
    made: readonly number[],
    logprobs?: readonly TokenLogprob[],
  ): { readonly kept: number; readonly hasEnded: boolean } {
    const end = made.findIndex((it) => this.job.endTokens.has(it));
    const offered = end < 0 ? made : made.slice(0, end + 1);
    const stop = this.take?.({ tokens: offered, logprobs, cachedTokens: this.cachedTokens ?? 0 });
    const kept = stop ?? offered.length;
    this.tokens.push(...offered.slice(0, kept));
    return { kept, hasEnded: stop !== undefined || end >= 0 || this.tokens.length >= this.limit };
  }
}
