// What the scheduler asks of the device. Passes are plain data, so that rank 0 can send them to the others.
import type { Chunk } from "../models/Batch.ts";
import type { Snapshot } from "../models/Cache.ts";
import type { Sampling, TokenLogprob } from "./Engine.ts";

/** The device ends a sequence at this many end tokens by itself. Any others are left to the host. */
export const DEVICE_END_TOKENS = 8;

/** A sequence that gets new tokens in a pass. */
export interface Row {
  readonly slot: number;
  readonly pages: readonly number[];
  /** The length at which it ends. */
  readonly limit: number;
  readonly endTokens: readonly number[];
  readonly sampling: Sampling;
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

/** The last chunk of a prompt gives its first token. */
export interface Ending extends Row {
  /** For a sequence with penalties. */
  readonly history?: { readonly prompt: readonly number[]; readonly generated: readonly number[] } | undefined;
}

export interface PromptChunk extends Chunk {
  /** The prompt's token after these, which the draft head reads. */
  readonly next?: number | undefined;
  readonly ending?: Ending | undefined;
}

export interface Prefill {
  /** Scoring gives the logits of every row, and no tokens. */
  readonly kind: "prefill" | "scoring";
  /** In order: a later one may write over what an earlier one read. */
  readonly starts: readonly Start[];
  readonly chunks: readonly PromptChunk[];
}

/** Verifies each sequence's drafts, and makes its next ones. */
export interface Step {
  readonly kind: "step";
  readonly rows: readonly Row[];
}

export type Pass = Prefill | Step;

/** What a pass gives back: for each sequence that gets tokens a row of them, padded with -1. */
export interface Made {
  readonly tokens: ArrayLike<number>;
  /** If any sequence asked: that of the token at an index, with `top` others. */
  readonly logprobAt?: (index: number, top: number) => TokenLogprob;
}
