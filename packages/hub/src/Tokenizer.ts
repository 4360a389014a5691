import { WarpfuseError } from "@warpfuse/core";
import { expectInteger, expectKeys, expectMethodArguments, expectSignal } from "@warpfuse/core/kit";
import type { BlockingEncoder } from "./BlockingEncoder.ts";
import type { Chat } from "./Chat.ts";
import { EncodingThread } from "./EncodingThread.ts";
import { PromptWriter, type Recipe } from "./PromptWriter.ts";
import { StreamingDecoder } from "./StreamingDecoder.ts";
import type { Definition } from "./tokenizerFiles.ts";
import { Vocabulary } from "./Vocabulary.ts";

/** Longer prompts get a thread of their own, so that shorter ones do not queue behind them. */
const HUGE_CHARACTERS = 400_000;

export interface EncodeAsideOptions {
  readonly signal?: AbortSignal;
  /** Gives only so many ids, and leaves the rest of a long text unread. By default all. */
  readonly maxTokens?: number;
}

interface TokenizerParts {
  readonly recipe: Recipe;
  readonly definition: Definition;
  readonly encoder: BlockingEncoder;
  readonly padsLeft: boolean;
}

/** A model's tokenizer and chat template. */
export class Tokenizer {
  /** The id of tokenizer_config.json's `eos_token`. */
  readonly endToken: number | undefined;
  /** Likewise of its `bos_token` and `pad_token`. */
  readonly startToken: number | undefined;
  readonly padToken: number | undefined;
  /** Whether its `padding_side` is the left. */
  readonly padsLeft: boolean;
  /** The ids that are marked special: they stand for no text of a reply. */
  readonly specialTokens: ReadonlySet<number>;
  readonly #vocabulary: Vocabulary;
  readonly #writer: PromptWriter;
  readonly #encoder: BlockingEncoder;
  readonly #threads: readonly [usual: EncodingThread, huge: EncodingThread];

  /** @internal */
  constructor({ recipe, definition, encoder, padsLeft }: TokenizerParts) {
    this.#vocabulary = new Vocabulary(definition);
    this.#writer = new PromptWriter(recipe);
    this.#encoder = encoder;
    this.#threads = [new EncodingThread(recipe), new EncodingThread(recipe)];
    const idOfNamed = (name: string) => (name in recipe.namedTokens ? this.idOf(recipe.namedTokens[name]) : undefined);
    this.startToken = idOfNamed("bos_token");
    this.endToken = idOfNamed("eos_token");
    this.padToken = idOfNamed("pad_token");
    this.padsLeft = padsLeft;
    const special = definition.added_tokens.filter((it) => it.special);
    this.specialTokens = new Set(special.flatMap((it) => this.idOf(it.content) ?? []));
  }

  /** The id of a token that is spelt exactly so, such as `<think>`. */
  idOf(token: string): number | undefined {
    return this.#vocabulary.idOf(token);
  }

  /** Raw text: control tokens in it are control tokens, and the tokenizer adds its own, such as Llama's first. */
  encode(text: string): number[] {
    expectMethodArguments("encode", arguments, 1);
    return this.#encoder.encode(this.#writer.raw(text));
  }

  /** The prompt for the assistant's next turn. Only the template can write control tokens. */
  encodeChat(chat: Chat): number[] {
    expectMethodArguments("encodeChat", arguments, 1);
    return this.#encoder.encode(this.#writer.chat(chat));
  }

  /** A user's text alone: what spells a control token stays text, and none is added. */
  encodeText(text: string): number[] {
    expectMethodArguments("encodeText", arguments, 1);
    return this.#encoder.encode(this.#writer.plain(text));
  }

  /** `encode` of a text or `encodeChat` of a chat, on another thread. That starts with the first call. */
  async encodeAside(input: string | Chat, options: EncodeAsideOptions = {}): Promise<number[]> {
    expectMethodArguments("encodeAside", arguments, 2);
    expectKeys("options", options as unknown, ["signal", "maxTokens"]);
    expectSignal(options.signal);
    const maxTokens = expectInteger("maxTokens", options.maxTokens ?? 2 ** 32, 0, 2 ** 32);
    const json = JSON.stringify(input);
    const thread = this.#threads[json.length > HUGE_CHARACTERS ? 1 : 0];
    return thread.encode({ input: JSON.parse(json), maxTokens }, options.signal);
  }

  /** Ends the threads of `encodeAside`, and fails the calls that wait for them. */
  stopThreads(): void {
    for (const it of this.#threads) it.stop(new WarpfuseError("ERR_DISPOSED", "the tokenizer's threads were stopped"));
  }

  /** The UTF-8 that a token stands for inside a text, which may be part of a character. */
  bytesOf(id: number): Uint8Array {
    return this.#vocabulary.bytesOf(id);
  }

  /** Control tokens are spelled out. An id past the tokenizer's last, from a padded vocabulary, has no text. */
  decode(ids: readonly number[]): string {
    expectMethodArguments("decode", arguments, 1);
    return this.#vocabulary.decode(ids);
  }

  /** Decodes the tokens that follow `before`. */
  decoder(before: readonly number[] = []): StreamingDecoder {
    expectMethodArguments("decoder", arguments, 1);
    return new StreamingDecoder((ids) => this.decode(ids), before);
  }
}
