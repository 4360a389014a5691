import { commonMultiple, type NumberRange } from "./NumberRange.ts";

/**
 * The positive multiples of an integer between two of them. An automaton needs a state for each remainder at each
 * digit, so for a large divisor the matcher does the arithmetic.
 */
export interface Multiples {
  readonly divisor: number;
  readonly least: number;
  readonly most: number;
}

export interface SignedMultiples {
  readonly positive: Multiples | undefined;
  readonly negative: Multiples | undefined;
  readonly hasZero: boolean;
}

/** Up to this, the automaton has some thousands of states. */
const MOST_FOR_AUTOMATON = 10n;

function between(from: number, to: number, divisor: number): Multiples | undefined {
  if (divisor > Number.MAX_SAFE_INTEGER) return undefined;
  const first = Math.max(Math.ceil(from), 1);
  const last = Math.min(Math.floor(to), Number.MAX_SAFE_INTEGER);
  const least = first + ((divisor - (first % divisor)) % divisor);
  return least <= last ? { divisor, least, most: last - (last % divisor) } : undefined;
}

/** Undefined unless the range's divisor is a large integer. */
export function largeMultiples({ least, most, divisors }: NumberRange): SignedMultiples | undefined {
  if (divisors.length === 0) return undefined;
  const { units, places } = commonMultiple(divisors);
  if (places > 0 || units <= MOST_FOR_AUTOMATON) return undefined;
  const divisor = Number(units);
  return {
    positive: between(least, most, divisor),
    negative: between(-most, -least, divisor),
    hasZero: least <= 0 && most >= 0,
  };
}

/** Whether any of them is from `from` to `to`. */
export function hasMultiple({ divisor, least, most }: Multiples, from: number, to: number): boolean {
  const last = Math.min(to, most);
  return last - (last % divisor) >= Math.max(from, least);
}

/** Whether any of them starts with the digits of `prefix`. */
export function startsMultiple(multiples: Multiples, prefix: number): boolean {
  for (let scale = 1; prefix > 0 && prefix * scale <= multiples.most; scale *= 10) {
    if (hasMultiple(multiples, prefix * scale, prefix * scale + (scale - 1))) return true;
  }
  return false;
}
