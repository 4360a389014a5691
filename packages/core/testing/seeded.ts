/** Repeatable choices for a sweep. */
export interface Chooser {
  /** From `least` to `most`, both included. */
  integer(least: number, most: number): number;
  oneOf<T>(...choices: readonly T[]): T;
}

export function seeded(seed: number): Chooser {
  let state = Math.imul(seed + 1, 0x9e3779b9) >>> 0;
  const integer = (least: number, most: number): number => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return least + Math.floor((state / 2 ** 32) * (most - least + 1));
  };
  return { integer, oneOf: (...choices) => choices[integer(0, choices.length - 1)] };
}
