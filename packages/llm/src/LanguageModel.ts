import { Readable } from "node:stream";
import { type Tensor, WarpfuseError } from "@warpfuse/core";
import { expectInteger, limitArguments } from "@warpfuse/core/kit";
import type { ModelFolder, Tokenizer } from "@warpfuse/hub";
import type { Engine, Load } from "./engine/Engine.ts";
import type { GenerateRequest } from "./text/GenerateRequest.ts";
import { expectIds, type PreparedRequest, prepareRequest } from "./text/prepareRequest.ts";
import type { Delta, Reply, ReplyStream } from "./text/Reply.ts";
import { ReplyBuilder } from "./text/ReplyBuilder.ts";
import { type Defaults, readDefaults, warnOfIgnored } from "./text/readDefaults.ts";

export type { GenerateRequest, Message, MessageToolCall, Tool } from "./text/GenerateRequest.ts";
export type { Delta, Reply, ReplyStream, ToolCall, Usage } from "./text/Reply.ts";

const MOST_REPLIES = 1024;

interface Parts {
  readonly engine: Engine;
  readonly tokenizer: Tokenizer;
  readonly folder: Pick<ModelFolder, "config" | "generationConfig">;
}

/** A loaded model, from `loadModel`. Calls may overlap. */
export class LanguageModel implements Disposable {
  /** The most tokens of a prompt and its reply together. */
  readonly maxContext: number;
  /** The number of token ids, and of logits in a row. */
  readonly vocabulary: number;
  /** The most requests that run at once. */
  readonly maxRequests: number;
  /** Draft tokens a step. */
  readonly drafts: number;
  /** Resolves with the error once the GPU has faulted or a rank is lost. Every request fails from then on. */
  readonly failure: Promise<unknown>;
  readonly tokenizer: Tokenizer;
  readonly #engine: Engine;
  readonly #defaults: Defaults;
  #isDisposed = false;

  constructor({ engine, tokenizer, folder }: Parts) {
    this.maxContext = engine.maxContext;
    this.vocabulary = engine.vocabulary;
    this.maxRequests = engine.maxRequests;
    this.drafts = engine.drafts;
    this.failure = engine.failure;
    this.tokenizer = tokenizer;
    this.#engine = engine;
    this.#defaults = readDefaults(folder, tokenizer.endToken);
    warnOfIgnored(folder.generationConfig, engine.maxContext);
  }

  /** How busy it is now. */
  get load(): Load {
    return this.#engine.load;
  }

  async generate(request: GenerateRequest): Promise<Reply> {
    const deltas = this.stream(request);
    for await (const _ of deltas);
    return deltas.reply;
  }

  /** The reply as it is written: a delta for each pass. */
  stream(request: GenerateRequest): ReplyStream {
    return this.streamSeveral(request, 1)[0];
  }

  /** `count` replies to a request that is checked and tokenised once. Reply i is sampled with `seed + i`. */
  streamSeveral(request: GenerateRequest, count: number): ReplyStream[] {
    let preparing: Promise<PreparedRequest> | undefined;
    return Array.from({ length: expectInteger("count", count, 1, MOST_REPLIES) }, (_, i) =>
      this.#stream(async () => {
        preparing ??= prepareRequest(request, this.tokenizer, this.#defaults, this);
        const { job, ...rest } = await preparing;
        const seed = Number(BigInt.asUintN(53, BigInt(job.sampling.seed) + BigInt(i)));
        return { ...rest, job: { ...job, sampling: { ...job.sampling, seed } } };
      }),
    );
  }

  #stream(prepare: () => Promise<PreparedRequest>): ReplyStream {
    let deltas!: AsyncGenerator<Delta, Reply, undefined>;
    const made: { builder?: ReplyBuilder } = {};
    const reply = new Promise<Reply>((resolve, reject) => {
      deltas = this.#run(prepare, made, resolve, reject);
    });
    // The loop throws the same error, and its reader need not look at `reply`.
    reply.catch(() => {});
    return Object.defineProperties(deltas, {
      reply: { value: reply },
      usage: { get: () => made.builder?.usage },
    }) as ReplyStream;
  }

  /** The next token's logits at every position: `[ids.length, vocabulary]`. */
  async logits(ids: readonly number[]): Promise<Tensor<"float32">> {
    this.#expectAlive();
    return this.#engine.logits(expectIds(ids, this, 0));
  }

  /** On a rank other than 0: does this rank's part of rank 0's requests, until rank 0 disposes its model. */
  async follow(): Promise<void> {
    this.#expectAlive();
    await this.#engine.follow();
  }

  /** Frees the device's memory. Unfinished requests fail with `ERR_DISPOSED`. */
  dispose(): void {
    if (this.#isDisposed) return;
    this.#isDisposed = true;
    this.#engine.dispose();
    this.tokenizer.stopThreads();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  async *#run(
    prepare: () => Promise<PreparedRequest>,
    made: { builder?: ReplyBuilder },
    resolve: (reply: Reply) => void,
    reject: (error: unknown) => void,
  ): AsyncGenerator<Delta, Reply, undefined> {
    const leaving = new AbortController();
    let signal: AbortSignal | undefined;
    const abort = (): void => leaving.abort(signal?.reason);
    try {
      this.#expectAlive();
      const prepared = await prepare();
      ({ signal } = prepared.job);
      signal?.throwIfAborted();
      signal?.addEventListener("abort", abort);
      const builder = new ReplyBuilder(prepared, this.tokenizer);
      made.builder = builder;
      // A job does not wait for its reader, so one that is read slowly, or never again, holds up no other.
      const deltas = new Readable({ objectMode: true, read() {} });
      let last!: Delta;
      const running = this.#engine.run(
        { ...prepared.job, signal: leaving.signal },
        ({ tokens, logprobs, cachedTokens }) => {
          builder.cachedTokens = cachedTokens;
          last = builder.push(tokens, logprobs);
          if (builder.isFinished) return last.ids.length;
          deltas.push(last);
          return undefined;
        },
      );
      const end = (): void => void deltas.push(null);
      running.then(end, end);
      for await (const delta of deltas) {
        signal?.throwIfAborted();
        yield delta;
      }
      await running;
      signal?.throwIfAborted();
      if (!builder.isFinished) throw new Error("The engine ended a job before its last token.");
      const reply = builder.reply();
      resolve(reply);
      yield last;
      return reply;
    } catch (error) {
      reject(error);
      throw error;
    } finally {
      signal?.removeEventListener("abort", abort);
      leaving.abort(new DOMException("The stream was left before its end.", "AbortError"));
      reject(leaving.signal.reason);
    }
  }

  #expectAlive(): void {
    if (this.#isDisposed) throw new WarpfuseError("ERR_DISPOSED", "the model has been disposed");
  }
}

limitArguments(LanguageModel, { generate: 1, stream: 1, streamSeveral: 2, logits: 1, follow: 0 });
