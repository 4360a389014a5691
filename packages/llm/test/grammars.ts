// Grammars that are plain functions, so that the engine's tests need no schema and can check a reply by themselves.

type Allows = (reply: readonly number[], token: number) => boolean;

export function grammarOf(allows: Allows) {
  function matcher() {
    const reply: number[] = [];
    return {
      fillMask(mask: Int32Array): void {
        mask.fill(0);
        for (let token = 0; token < 32 * mask.length; token++) {
          if (allows(reply, token)) mask[token >>> 5] |= 1 << (token & 31);
        }
      },
      accept: (token: number): boolean => allows(reply, token) && reply.push(token) > 0,
      rollback(count: number): void {
        reply.length -= count;
      },
    };
  }
  return { allows, matcher };
}

/** Forbids one token in `period`. Which ones depends on the reply's length and its last token. */
export function scatteredGrammar(period: number) {
  return grammarOf((reply, token) => (token + reply.length + 3 * (reply.at(-1) ?? 0)) % period !== 0);
}
