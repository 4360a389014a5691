// What the scheduler asks of the device. Passes are plain data, so that rank 0 can send them to the others.
import type { Chunk } from "../models/Batch.ts";
import type { Snapshot } from "../models/Cache.ts";
import type { PromptPicture } from "../models/Vision.ts";
import type { Sampling, TokenLogprob } from "./Engine.ts";

/** The device knows this many of a sequence's end tokens, and stops the sequence at them. The host sees any others. */
export const DEVICE_END_TOKENS = 8;

/** A sequence that gets new tokens in a pass. */
export interface Row {
  readonly slot: number;
  readonly pages: readonly number[];
  /** The length at which it ends. */
  readonly limit: number;
  /** What its pictures add to a new token's index to give its position. Default: 0. */
  readonly shift?: number;
  readonly endTokens: readonly number[];
  readonly sampling: Sampling;
  /** Whether its slot holds a logit bias. */
  readonly isBiased?: boolean;
  readonly logprobs?: number | undefined;
}

/** Readies a sequence's memory before its first chunk. */
export interface Start {
  readonly slot: number;
  /** Without it, the recurrent state is zero. */
  readonly from?: Snapshot | undefined;
  /** A cached page that is only partly filled, and the sequence's own copy of it. */
  readonly copy?: readonly [from: number, to: number] | undefined;
}

/** The row of a sequence's first token, with what the sampler keeps in its slot from then on. */
export interface FirstRow extends Row {
  /** For a sequence with penalties. */
  readonly history?: { readonly prompt: readonly number[]; readonly generated: readonly number[] } | undefined;
  readonly logitBias?: ReadonlyMap<number, number> | undefined;
}

export interface PromptChunk extends Chunk {
  readonly pictures?: readonly PromptPicture[] | undefined;
  /** The prompt's token after these, if it has one. */
  readonly next?: number | undefined;
  /** Set in a prompt's last chunk, if a reply follows. */
  readonly firstRow?: FirstRow | undefined;
  /** Asks for the log probability of the token after each of these, with this many of the likeliest. */
  readonly promptLogprobs?: number | undefined;
  /** Asks for the logits after each of these. */
  readonly wantsLogits?: boolean;
}

/** Verifies each sequence's drafts, and makes its next ones. */
interface Decoding {
  readonly rows: readonly Row[];
  /** The drafts that each row verifies, and that the draft head makes for the next pass. */
  readonly depth: number;
  /** Without a draft head: `depth` drafts for each row. */
  readonly drafts?: readonly number[] | undefined;
  /** Whether token masks constrain any of its tokens. */
  readonly isMasked?: boolean;
}

export interface Step extends Decoding {
  readonly kind: "step";
}

export interface PromptWork {
  /** In order: a later one may write over what an earlier one read. */
  readonly starts: readonly Start[];
  readonly chunks: readonly PromptChunk[];
}

/** Chunks of prompts, in one batch with the rows of any replies that are under way. */
export interface Prefill extends Decoding, PromptWork {
  readonly kind: "prefill";
}

export type Pass = Prefill | Step;

/** The sequences that get tokens from a pass, in the order of its logits. */
export function sampledRowsOf(pass: Pass): readonly Row[] {
  return pass.kind === "step" ? pass.rows : [...pass.rows, ...pass.chunks.flatMap(({ firstRow }) => firstRow ?? [])];
}

/** Fills a pass's token masks. `maskAt` gives the words for one row of logits; the other rows stay unconstrained. */
export type WriteMasks = (maskAt: (row: number) => Int32Array) => void;

/** The drafts that the sequence in a slot brings to its next step. */
export type DraftsAt = (slot: number) => readonly number[];

export interface PassOutput {
  /** `depth + 1` new tokens for each of the pass's `rows`, padded with -1, and then one for each first row. */
  readonly tokens: ArrayLike<number>;
  /** If any sequence asked: the log probability of `tokens[index]`, with the `top` likeliest at its place. */
  readonly logprobAt?: ((index: number, top: number) => TokenLogprob) | undefined;
  /** By chunk. Those that did not ask have none. */
  readonly promptLogprobs?: readonly (readonly TokenLogprob[])[];
  /** The device's time for a step, if that was measured. */
  readonly milliseconds?: number | undefined;
}
