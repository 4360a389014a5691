import { WarpfuseError } from "@warpfuse/core";
import { expectKeys, limitArguments } from "@warpfuse/core/kit";
import { type Chat, ChatTemplate } from "./ChatTemplate.ts";
import { ControlTokens } from "./ControlTokens.ts";
import { EncodingThread } from "./EncodingThread.ts";
import { openSteps, type Steps } from "./openSteps.ts";
import { StreamingDecoder } from "./StreamingDecoder.ts";

/** Longer prompts take over a second, and get a thread of their own so that shorter ones do not queue behind them. */
const HUGE_CHARACTERS = 400_000;

const isPrintable = (byte: number): boolean => byte > 32 && (byte < 127 || byte > 160) && byte !== 173;
const BYTES = Array.from({ length: 256 }, (_, byte) => byte);
/** A byte-level vocabulary spells a printable byte as itself, and these as the characters from 256 on. */
const UNPRINTABLE = BYTES.filter((it) => !isPrintable(it));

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
  readonly #steps: Steps;
  readonly #template: ChatTemplate | undefined;
  readonly #controlTokens: ControlTokens;
  readonly #threads: readonly [usual: EncodingThread, huge: EncodingThread];

  /** @internal */
  constructor(definition: object, tokens: Readonly<Record<string, string>>, template: unknown, padsLeft = false) {
    const [steps, text] = openSteps(definition);
    const added = [...steps.get_added_tokens_decoder()];
    [this.startToken, this.endToken, this.padToken] = [tokens.bos_token, tokens.eos_token, tokens.pad_token].map(
      (it) => (it === undefined ? undefined : steps.token_to_id(it)),
    );
    this.padsLeft = padsLeft;
    this.specialTokens = new Set(added.filter(([, token]) => token.special).map(([id]) => id));
    this.#steps = steps;
    this.#template = template ? new ChatTemplate(template, tokens) : undefined;
    const recipe = { definition: text, tokens, template };
    this.#threads = [new EncodingThread(recipe), new EncodingThread(recipe)];
    const contents = added.map(([, token]) => token.content);
    this.#controlTokens = new ControlTokens(contents, (it) => steps.normalizer?.(it) ?? it);
  }

  /** The id of a token that is spelt exactly so, such as `<think>`. */
  idOf(token: string): number | undefined {
    return this.#steps.token_to_id(token);
  }

  /** Raw text: control tokens in it are control tokens, and the tokenizer adds its own, such as Llama's first. */
  encode(text: string): number[] {
    return this.#steps.encode(text, { add_special_tokens: true }).ids;
  }

  /** The prompt for the assistant's next turn. Only the template can write control tokens. */
  encodeChat(chat: Chat): number[] {
    expectKeys("the chat", chat as unknown, ["messages", "tools", "thinking"]);
    if (!this.#template) throw new WarpfuseError("ERR_ARGUMENT", "the model has no chat template; give a raw prompt");
    return this.#encodeHidden(this.#template.render(this.#controlTokens.hide(chat)), (word) => [word]);
  }

  /** A user's text alone: what spells a control token stays text, and none is added. */
  encodeText(text: string): number[] {
    // A unigram vocabulary has its control tokens among its pieces, so a word that holds one is cut there.
    return this.#encodeHidden(this.#controlTokens.hideInText(text), (word) => this.#controlTokens.cut(word));
  }

  #encodeHidden(text: string, cut: (word: string) => string[]): number[] {
    const steps = this.#steps;
    const intoWords = steps.pre_tokenizer;
    steps.pre_tokenizer = (section, options) => {
      const restored = ControlTokens.restore(section);
      return (intoWords?.(restored, options) ?? [restored]).flatMap(cut);
    };
    try {
      return steps.encode(text, { add_special_tokens: false }).ids;
    } finally {
      steps.pre_tokenizer = intoWords;
    }
  }

  /** `encode` of a text or `encodeChat` of a chat, on another thread. That starts with the first call. */
  async encodeAside(input: string | Chat, options: { readonly signal?: AbortSignal } = {}): Promise<number[]> {
    expectKeys("options", options as unknown, ["signal"]);
    const json = JSON.stringify(input);
    return this.#threads[json.length > HUGE_CHARACTERS ? 1 : 0].encode(JSON.parse(json), options.signal);
  }

  /** Ends the threads of `encodeAside`, and fails the calls that wait for them. */
  stopThreads(): void {
    for (const it of this.#threads) it.stop(new WarpfuseError("ERR_DISPOSED", "the tokenizer's threads were stopped"));
  }

  /** The UTF-8 that a token stands for inside a text, which may be part of a character. */
  bytesOf(id: number): Uint8Array {
    const [alone, spelling] = [this.decode([id]), this.#steps.model.vocab[id] as string];
    if (!alone.includes("\uFFFD") || spelling.includes("\uFFFD")) {
      return new TextEncoder().encode(this.decode([id, id]).slice(alone.length));
    }
    if (/^<0x\w\w>$/.test(spelling)) return Uint8Array.of(Number(spelling.slice(1, -1)));
    return Uint8Array.from(spelling, (it) => UNPRINTABLE[it.charCodeAt(0) - 256] ?? it.charCodeAt(0));
  }

  /** Control tokens are spelled out. An id past the tokenizer's last, from a padded vocabulary, has no text. */
  decode(ids: readonly number[]): string {
    const known = ids.filter((id) => this.#steps.model.vocab[id] !== undefined);
    return known.length === 0 ? "" : this.#steps.decode(known, { clean_up_tokenization_spaces: false });
  }

  /** Decodes the tokens that follow `before`. */
  decoder(before: readonly number[] = []): StreamingDecoder {
    return new StreamingDecoder((ids) => this.decode(ids), before);
  }
}

limitArguments(Tokenizer, {
  idOf: 1,
  encode: 1,
  encodeChat: 1,
  encodeText: 1,
  encodeAside: 2,
  stopThreads: 0,
  bytesOf: 1,
  decode: 1,
  decoder: 1,
});
