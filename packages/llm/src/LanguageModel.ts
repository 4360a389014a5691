import { type Tensor, WarpfuseError } from "@warpfuse/core";
import { expectInteger, expectMethodArguments } from "@warpfuse/core/kit";
import type { CallFormat } from "@warpfuse/grammar";
import type { ModelFolder, Tokenizer } from "@warpfuse/hub";
import type { Engine, Load } from "./engine/Engine.ts";
import { DecodedPictures } from "./pictures/DecodedPictures.ts";
import { type FileLimits, type PictureLimits, readVisionOptions } from "./pictures/VisionOptions.ts";
import { countTokens } from "./text/countTokens.ts";
import type { GenerateRequest } from "./text/GenerateRequest.ts";
import { Grammars } from "./text/Grammars.ts";
import { callFormatOf } from "./text/markup/callFormatOf.ts";
import { expectIds, type PreparedRequest, prepareRequest, type RequestContext } from "./text/prepareRequest.ts";
import type { Delta, Reply, ReplyStream } from "./text/Reply.ts";
import { ReplyBuilder } from "./text/ReplyBuilder.ts";
import type { TemplateOptions } from "./text/readChat.ts";
import { readDefaults, warnOfIgnored } from "./text/readDefaults.ts";
import { type ReplyOutlet, streamReply } from "./text/streamReply.ts";

const MOST_REPLIES = 1024;

interface Parts {
  readonly engine: Engine;
  readonly tokenizer: Tokenizer;
  readonly folder: Pick<ModelFolder, "config" | "generationConfig">;
  readonly template?: TemplateOptions;
  readonly fileLimits?: FileLimits;
  /** Why the engine has no tower. */
  readonly blindness?: string | undefined;
}

/** A loaded model, from `loadModel`. Calls may overlap. */
export class LanguageModel implements Disposable {
  /** The most tokens of a prompt and its reply together. */
  readonly maxContext: number;
  /** The number of token ids, and of logits in a row. */
  readonly vocabulary: number;
  /** The most requests that run at once. */
  readonly maxRequests: number;
  /** The most draft tokens that a step verifies for one request. */
  readonly drafts: number;
  /** What it takes of pictures. Undefined if it takes only text. */
  readonly pictures: PictureLimits | undefined;
  /** Resolves with the error once the GPU has faulted or a rank is lost. Every request fails from then on. */
  readonly failure: Promise<unknown>;
  readonly tokenizer: Tokenizer;
  readonly #engine: Engine;
  readonly #context: RequestContext;
  readonly #decoded = new DecodedPictures();
  #isDisposed = false;

  constructor({
    engine,
    tokenizer,
    folder,
    template = {},
    fileLimits = readVisionOptions(),
    blindness = "it has no vision tower",
  }: Parts) {
    const { vision } = engine;
    this.pictures = vision && {
      ...fileLimits,
      maxTokens: Math.floor(vision.processor.most / vision.processor.side ** 2),
    };
    this.maxContext = engine.maxContext;
    this.vocabulary = engine.vocabulary;
    this.maxRequests = engine.maxRequests;
    this.drafts = engine.drafts;
    this.failure = engine.failure;
    this.tokenizer = tokenizer;
    this.#engine = engine;
    const defaults = readDefaults(folder, tokenizer);
    let callFormat: CallFormat | undefined;
    this.#context = {
      tokenizer,
      template,
      defaults,
      grammars: new Grammars(tokenizer, engine.vocabulary, defaults.endTokens),
      limits: engine,
      sight: vision ? { ...vision, ...fileLimits } : { blindness },
      callFormat: () => (callFormat ??= callFormatOf(tokenizer, template.chatTemplate)),
    };
    warnOfIgnored(folder.generationConfig, engine.maxContext);
  }

  /** How busy it is now. */
  get load(): Load {
    return this.#engine.load;
  }

  async generate<Value = unknown>(request: GenerateRequest<Value>): Promise<Reply<Value>> {
    expectMethodArguments("generate", arguments, 1);
    const deltas = this.stream(request);
    for await (const _ of deltas);
    return deltas.reply;
  }

  /** The reply as it is written: a delta for each pass. */
  stream<Value = unknown>(request: GenerateRequest<Value>): ReplyStream<Value> {
    expectMethodArguments("stream", arguments, 1);
    return this.streamSeveral(request, 1)[0];
  }

  /** `count` replies to a request that is checked and tokenised once. Reply i is sampled with `seed + i`. */
  streamSeveral<Value = unknown>(request: GenerateRequest<Value>, count: number): ReplyStream<Value>[] {
    expectMethodArguments("streamSeveral", arguments, 2);
    let preparing: Promise<PreparedRequest> | undefined;
    const write = async (outlet: ReplyOutlet, index: number): Promise<Reply<Value>> => {
      this.#expectAlive();
      preparing ??= prepareRequest(request, this.#context);
      const { job, ...rest } = await preparing;
      const seed = Number(BigInt.asUintN(53, BigInt(job.sampling.seed) + BigInt(index)));
      const own = { ...rest, job: { ...job, sampling: { ...job.sampling, seed } } };
      return (await this.#run(own, outlet)) as Reply<Value>;
    };
    return Array.from({ length: expectInteger("count", count, 1, MOST_REPLIES) }, (_, i) =>
      streamReply((outlet) => write(outlet, i), request?.signal),
    );
  }

  /** The length of a request's prompt in tokens, even if that is past the context. */
  async countTokens(request: GenerateRequest): Promise<number> {
    expectMethodArguments("countTokens", arguments, 1);
    this.#expectAlive();
    return countTokens(request, this.#context);
  }

  /** The next token's logits at every position: `[ids.length, vocabulary]`. */
  async logits(ids: readonly number[]): Promise<Tensor<"float32">> {
    expectMethodArguments("logits", arguments, 1);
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
    this.#context.grammars.dispose();
    this.tokenizer.stopThreads();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  async #run(prepared: PreparedRequest, outlet: ReplyOutlet): Promise<Reply> {
    const stopping = new AbortController();
    const signals = [outlet.signal, prepared.job.signal];
    const stop = (): void => stopping.abort(signals.find((it) => it?.aborted)?.reason);
    for (const signal of signals) signal?.throwIfAborted();
    for (const signal of signals) signal?.addEventListener("abort", stop);
    try {
      const builder = new ReplyBuilder(prepared, this.tokenizer);
      outlet.counter = builder;
      let last: Delta | undefined;
      using held = prepared.files.length > 0 ? await this.#decoded.hold(prepared.files, stopping.signal) : undefined;
      this.#expectAlive();
      await this.#engine.run({ ...prepared.job, pictures: held?.pictures, signal: stopping.signal }, (progress) => {
        const delta = builder.push(progress);
        if (builder.isFinished) last = delta;
        else outlet.send(delta);
        return last?.ids.length;
      });
      stopping.signal.throwIfAborted();
      if (!last) throw new Error("The engine ended a job before its last token.");
      // The last delta waits for the job's end, so that a reader who leaves after it loses nothing.
      outlet.send(last);
      return await builder.reply();
    } finally {
      for (const signal of signals) signal?.removeEventListener("abort", stop);
    }
  }

  #expectAlive(): void {
    if (this.#isDisposed) throw new WarpfuseError("ERR_DISPOSED", "the model has been disposed");
  }
}
