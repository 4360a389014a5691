import { WarpfuseError } from "@warpfuse/core";
import type { Job, Matcher } from "./Engine.ts";

/** Which tokens a job may sample next, by its grammar and its `minTokens`. It follows the reply as that grows. */
export class TokenConstraint {
  readonly #matcher: Matcher | undefined;
  readonly #endTokens: ReadonlySet<number>;
  readonly #minTokens: number;
  #length = 0;

  constructor({ grammar, endTokens, minTokens = 0 }: Job) {
    this.#matcher = grammar?.matcher();
    this.#endTokens = endTokens;
    this.#minTokens = endTokens.size > 0 ? minTokens : 0;
  }

  /** False once no later token needs a mask. */
  get isActive(): boolean {
    return this.#matcher !== undefined || this.#length < this.#minTokens;
  }

  /** Moves past tokens that were sampled under its masks. */
  advance(tokens: readonly number[]): void {
    this.#length += tokens.length;
    if (tokens.every((token) => this.#matcher?.accept(token) ?? true)) return;
    throw new WarpfuseError("ERR_ARGUMENT", "the model gave no finite logit to any token that the grammar allows");
  }

  /**
   * Fills mask 0 for the next token, and mask t for the token after the first t drafts. It stops at a draft that is not
   * allowed: the masked sampler cannot pick that one, so the step keeps nothing that follows it.
   */
  fillMasks(drafts: readonly number[], maskAt: (t: number) => Int32Array): void {
    const matcher = this.#matcher;
    let accepted = 0;
    this.#fill(maskAt(0), this.#length);
    for (const draft of drafts) {
      if (this.#endTokens.has(draft) || matcher?.accept(draft) === false) break;
      accepted++;
      this.#fill(maskAt(accepted), this.#length + accepted);
    }
    if (accepted > 0) matcher?.rollback(accepted);
  }

  #fill(mask: Int32Array, length: number): void {
    if (this.#matcher) this.#matcher.fillMask(mask);
    else mask.fill(-1);
    if (length >= this.#minTokens) return;
    for (const token of this.#endTokens) mask[token >>> 5] &= ~(1 << (token & 31));
    // Where the grammar can only end, it has the last word.
    if (mask.every((word) => word === 0)) this.#matcher?.fillMask(mask);
  }
}
