import { setImmediate } from "node:timers/promises";
import { WarpfuseError } from "@warpfuse/core";
import { type Constraint, type Grammar, GrammarCompiler } from "@warpfuse/grammar";
import type { Tokenizer } from "@warpfuse/hub";
import { silentTokens } from "./markup/silentTokens.ts";
import { refusal } from "./refusal.ts";

/** Spelling this many tokens takes a few milliseconds, after which the replies under way get a turn. */
const TOKENS_A_TURN = 4096;

/** Compiles a model's constraints. A model that is given none pays nothing. */
export class Grammars {
  readonly #tokenizer: Tokenizer;
  readonly #vocabulary: number;
  readonly #endTokens: ReadonlySet<number>;
  #compiler: Promise<GrammarCompiler> | undefined;

  constructor(tokenizer: Tokenizer, vocabulary: number, endTokens: ReadonlySet<number>) {
    this.#tokenizer = tokenizer;
    this.#vocabulary = vocabulary;
    this.#endTokens = endTokens;
  }

  async compile(constraint: Constraint, signal: AbortSignal | undefined): Promise<Grammar> {
    this.#compiler ??= this.#open();
    try {
      return await (await this.#compiler).compile(constraint, { signal });
    } catch (cause) {
      if (!(cause instanceof WarpfuseError) || cause.code !== "ERR_ARGUMENT") throw cause;
      const key = !constraint.tools?.length || cause.message.startsWith("schema") ? "schema" : "tools";
      const problem = cause.message.replace(/^schema: /, "");
      throw refusal(`request.${key} cannot be enforced: ${problem}`, cause);
    }
  }

  dispose(): void {
    this.#compiler?.then(
      (it) => it.dispose(),
      () => {},
    );
  }

  async #open(): Promise<GrammarCompiler> {
    const tokens: Uint8Array[] = [];
    for (let id = 0; id < this.#vocabulary; id++) {
      if (id % TOKENS_A_TURN === 0) await setImmediate();
      tokens.push(this.#tokenizer.bytesOf(id));
    }
    const known = (ids: Iterable<number>): number[] => [...ids].filter((id) => id >= 0 && id < tokens.length);
    const controlTokens = known(silentTokens(this.#tokenizer));
    return new GrammarCompiler({ tokens, stopTokens: known(this.#endTokens), controlTokens });
  }
}
