import type { Tensor } from "@warpfuse/core";
import type { PromptPicture, Vision } from "../models/Vision.ts";

/** How a request's tokens are chosen, with every default filled in. */
export interface Sampling {
  /** 0 is greedy. */
  readonly temperature: number;
  /** 0 keeps every token. */
  readonly topK: number;
  readonly topP: number;
  readonly minP: number;
  /** These two count generated tokens alone, as OpenAI's do. */
  readonly presencePenalty: number;
  readonly frequencyPenalty: number;
  /** Counts the prompt's tokens too, as transformers' does. 1 is none. */
  readonly repetitionPenalty: number;
  /** A safe integer, at least 0. */
  readonly seed: number;
}

/** What the engine needs of a matcher from `@warpfuse/grammar`. If it throws, its job fails and no other. */
export interface Matcher {
  /** Overwrites `mask`, so that bit `id & 31` of word `id >>> 5` says whether `id` may come next. */
  fillMask(mask: Int32Array): void;
  /** Moves past a token, or gives false and stays if the token is not allowed. */
  accept(token: number): boolean;
  /** Takes back the last `count` accepted tokens. */
  rollback(count: number): void;
}

export interface Grammar {
  /** A matcher at the start of a reply. */
  matcher(): Matcher;
}

/** A request as the engine sees it: tokens and pixels. The prompt and `maxTokens` together fit the context. */
export interface Job {
  readonly prompt: readonly number[];
  /** In the order of their tokens in the prompt. */
  readonly pictures?: readonly PromptPicture[] | undefined;
  /** With 0, the prompt is only scored. */
  readonly maxTokens: number;
  /** No end token is sampled before the reply has this many tokens, unless the grammar allows nothing else. */
  readonly minTokens?: number | undefined;
  /** Any of these ends the job, and is its last token. */
  readonly endTokens: ReadonlySet<number>;
  readonly sampling: Sampling;
  /** Finite numbers that are added to the logits of these tokens, ahead of the penalties. */
  readonly logitBias?: ReadonlyMap<number, number> | undefined;
  /** Each token is sampled from those that it allows. */
  readonly grammar?: Grammar | undefined;
  /** Clients take turns for slots. Default: `""`. */
  readonly client?: string | undefined;
  /** Jobs share cached prefixes only within one scope, and a client's scopes take turns. Default: `""`. */
  readonly cacheScope?: string | undefined;
  /** The jobs of one request, such as its choices, have the same group. A scope's groups take turns for slots. */
  readonly group?: object | undefined;
  /** The lengths of the prompt's prefixes that later prompts are likely to share. */
  readonly snapshotPoints?: readonly number[];
  /** Asks for each token's log probability, with this many of the likeliest tokens at its place. */
  readonly logprobs?: number | undefined;
  /** Asks the same for the prompt's tokens. Such a prompt is computed whole, whatever the prefix cache has. */
  readonly promptLogprobs?: number | undefined;
  /** Called after each chunk of the prompt. If it throws, its job fails and no other. */
  readonly onPromptProgress?: ((progress: PromptProgress) => void) | undefined;
  readonly signal?: AbortSignal;
}

/** In tokens. `done` counts those that the prefix cache had. */
export interface PromptProgress {
  readonly done: number;
  readonly total: number;
}

/** By the model's own distribution, before penalties, temperature and filters. */
export interface TokenLogprob {
  readonly id: number;
  readonly logprob: number;
  /** The likeliest tokens at its place, in order. */
  readonly top: readonly { readonly id: number; readonly logprob: number }[];
}

/** What a pass gives one job. */
export interface Progress {
  readonly tokens: readonly number[];
  readonly logprobs?: readonly TokenLogprob[] | undefined;
  /** In a job's first progress, if it asked: for each token of the prompt but the first. */
  readonly promptLogprobs?: readonly TokenLogprob[] | undefined;
  /** How many drafts the pass verified for the job. */
  readonly drafts?: number;
  /** How many of the prompt's tokens the prefix cache had. */
  readonly cachedTokens: number;
}

/** Takes each pass's tokens, beginning with the prefill's. To end the job, it returns how many of them it kept. */
export type TakeTokens = (progress: Progress) => number | undefined;

export interface Load {
  /** Requests that hold memory, and those that wait for it. */
  readonly running: number;
  readonly waiting: number;
  /** The shares of the pages and of the state slots that the running ones hold. */
  readonly pages: number;
  readonly slots: number;
}

/** Runs a model on a device. It knows no text. */
export interface Engine {
  readonly vocabulary: number;
  readonly maxContext: number;
  readonly maxRequests: number;
  /** The most drafts that a step verifies for one job. */
  readonly drafts: number;
  /** If its tower is loaded. */
  readonly vision?: Vision | undefined;
  readonly load: Load;
  /** Resolves once the GPU has faulted or a rank is lost, after which every job fails. */
  readonly failure: Promise<unknown>;
  /** Settles when the job has ended. Jobs may overlap. */
  run(job: Job, take: TakeTokens): Promise<void>;
  /** `[ids.length, vocabulary]` */
  logits(ids: readonly number[]): Promise<Tensor<"float32">>;
  /** On a rank other than 0: does this rank's part of every pass, until rank 0's engine is disposed. */
  follow(): Promise<void>;
  /** Unfinished jobs fail with `ERR_DISPOSED`. */
  dispose(): void;
}
