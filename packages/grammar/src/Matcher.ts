/** A compiled constraint. Any number of requests may share it. */
export interface Grammar {
  /** A matcher at the start of a reply. */
  matcher(): Matcher;
}

/**
 * One reply's place in a grammar. `fillMask` and `accept` throw a `WarpfuseError` if the schema takes more than its
 * share of work to match. That concerns this reply alone.
 */
export interface Matcher {
  /** Whether the reply is whole, so that a stop token is allowed. */
  readonly canEnd: boolean;
  /**
   * Overwrites `mask`, which has `ceil(tokens.length / 32)` words. Bit `id & 31` of word `id >>> 5` is set if `id` may
   * come next. At least one is. After a stop token, only stop tokens are.
   */
  fillMask(mask: Uint32Array | Int32Array): void;
  /** Moves past a token and returns true, or returns false and stays if the mask forbids it. */
  accept(token: number): boolean;
  /** Takes back the last `count` accepted tokens. */
  rollback(count: number): void;
  /** An independent matcher at the same place, in constant time. */
  fork(): Matcher;
}
