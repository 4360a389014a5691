import type { Tensor } from "@warpfuse/core";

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

/** A request as the engine sees it: tokens alone. The prompt and `maxTokens` together fit the context. */
export interface Job {
  readonly prompt: readonly number[];
  readonly maxTokens: number;
  /** Any of these ends the job, and is its last token. */
  readonly endTokens: ReadonlySet<number>;
  readonly sampling: Sampling;
  /** Jobs share cached prefixes only within one scope. Default: `""`. */
  readonly cacheScope?: string | undefined;
  /** Lengths of the prompt's beginnings that later prompts are likely to share. */
  readonly marks?: readonly number[];
  /** Asks for each token's log probability, with this many of the likeliest tokens at its place. */
  readonly logprobs?: number | undefined;
  readonly signal?: AbortSignal;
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
  /** Those of the prompt that the prefix cache had. */
  readonly cachedTokens: number;
}

/** Takes each pass's tokens, the prefill's first. To end the job, it returns how many of them it kept. */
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
  readonly drafts: number;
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
