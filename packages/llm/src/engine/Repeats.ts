/** How many tokens must repeat an earlier place before the text is expected to go on as it did there. */
const MATCHED_TOKENS = 3;

/** Foresees a text's next tokens from its own repeats, such as edited code and quoted documents have. */
export class Repeats {
  readonly #tokens: readonly number[];
  /** By the hash of a few tokens: the index behind their latest occurrence. A collision only makes a wrong draft. */
  readonly #ends = new Map<number, number>();
  #indexed = 0;
  /** The index of the earlier token that the next is expected to repeat. It is followed for as long as it is right. */
  #source: number | undefined;

  /** `tokens` may grow. */
  constructor(tokens: readonly number[]) {
    this.#tokens = tokens;
  }

  /**
   * `count` drafts for the step after the passes that are under way, or none. `underWay` has those passes' drafts: if
   * the repeat holds, each pass keeps as many of them as agree with it, and one more token.
   */
  drafts(count: number, underWay: readonly (readonly number[])[] = []): number[] {
    this.#catchUp();
    const source = this.#source;
    if (source === undefined) return [];
    const period = this.#tokens.length - source;
    const foreseen = (ahead: number): number => this.#tokens[source + (ahead % period)];
    let skipped = 0;
    for (const drafts of underWay) {
      const wrong = drafts.findIndex((draft, k) => draft !== foreseen(skipped + k));
      skipped += 1 + (wrong < 0 ? drafts.length : wrong);
    }
    return Array.from({ length: count }, (_, k) => foreseen(skipped + k));
  }

  #catchUp(): void {
    const tokens = this.#tokens;
    while (this.#indexed < tokens.length) {
      const end = ++this.#indexed;
      if (end < MATCHED_TOKENS) continue;
      let hash = 0;
      for (let i = end - MATCHED_TOKENS; i < end; i++) hash = Math.imul(hash ^ tokens[i], 0x2c1b3c6d) >>> 2;
      const source = this.#source;
      this.#source = source !== undefined && tokens[source] === tokens[end - 1] ? source + 1 : this.#ends.get(hash);
      this.#ends.set(hash, end);
    }
  }
}
