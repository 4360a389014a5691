import type { Budget } from "../limits.ts";
import { alphabetOf, buildDfa, type Dfa, type Machine } from "./Dfa.ts";
import { commonMultiple, type Decimal, decimalOf, type NumberRange } from "./NumberRange.ts";

/** As many as JavaScript prints before it turns to an exponent. */
const WHOLE_DIGITS = 21;
const FRACTION_DIGITS = 22;
/** A double keeps any decimal of so many digits. */
const EXACT_DIGITS = 15;
const MOST_EXPONENT = 307;

/** What has been read of a number without an exponent. */
interface Prefix {
  readonly isNegative: boolean;
  /** `zero` is a whole part of "0", which no digit may follow. */
  readonly part: "whole" | "zero" | "fraction";
  /** Of that part. */
  readonly digits: number;
  /** How those digits compare with the least and the greatest magnitude's: -1, 0 or 1. */
  readonly orders: readonly number[];
  /** Trailing zeros, up to as many as the divisor has, and the remainder of the digits before them. */
  readonly zeros: number;
  readonly remainder: number;
}

/** The least and the greatest magnitude of the numbers with one sign. */
function magnitudes(least: number, most: number): Decimal[] | undefined {
  return least <= most ? [decimalOf(least), decimalOf(most)] : undefined;
}

/** The numbers of a range that are written without an exponent. */
export function numberDfa(range: NumberRange, budget: Budget): Dfa {
  const isDense = range.divisors.length === 0;
  const { units, places } = isDense ? { units: 1n, places: FRACTION_DIGITS } : commonMultiple(range.divisors);
  const exactUpTo = places === 0 ? Number.MAX_SAFE_INTEGER : 10 ** (EXACT_DIGITS - places);
  const greatest = isDense ? 10 ** WHOLE_DIGITS : exactUpTo;
  const positive = magnitudes(Math.max(range.least, 0), Math.min(range.most, greatest));
  const negative = magnitudes(Math.max(-range.most, Number.MIN_VALUE), Math.min(-range.least, greatest));
  const modulus = Number(String(units).replace(/0+$/, ""));
  const zerosNeeded = String(units).length - String(modulus).length;
  const boundsOf = (prefix: Prefix): Decimal[] => (prefix.isNegative ? negative : positive) ?? [];

  function divide(prefix: Prefix, digit: number): Prefix {
    if (digit === 0 && prefix.zeros < zerosNeeded) return { ...prefix, zeros: prefix.zeros + 1 };
    if (digit === 0) return { ...prefix, remainder: (prefix.remainder * 10) % modulus };
    let remainder = prefix.remainder;
    for (let shift = 0; shift <= prefix.zeros; shift++) remainder = (remainder * 10) % modulus;
    return { ...prefix, zeros: 0, remainder: (remainder + digit) % modulus };
  }

  /** A whole part that is longer than a bound's is greater, whatever its digits. */
  function endWhole(prefix: Prefix): Prefix {
    const orders = boundsOf(prefix).map((it, i) => Math.sign(prefix.digits - it.whole.length) || prefix.orders[i]);
    return { ...prefix, part: "fraction", digits: 0, orders };
  }

  function addDigit(prefix: Prefix, digit: number): Prefix | undefined {
    const { part, digits } = prefix;
    const bounds = boundsOf(prefix);
    if (bounds.length === 0 || part === "zero") return undefined;
    if (digits === (part === "whole" ? bounds[1].whole.length : places)) return undefined;
    const orders = bounds.map((bound, i) => {
      if (part === "whole" && digits >= bound.whole.length) return 1;
      return prefix.orders[i] || Math.sign(digit - Number(bound[part][digits] ?? 0));
    });
    const isZero = part === "whole" && digits === 0 && digit === 0;
    return { ...divide(prefix, digit), part: isZero ? "zero" : part, digits: digits + 1, orders };
  }

  const machine: Machine<Prefix> = {
    start: { isNegative: false, part: "whole", digits: 0, orders: [0, 0], zeros: zerosNeeded, remainder: 0 },
    step(prefix, codePoint) {
      const character = String.fromCodePoint(codePoint);
      budget.spend(5);
      if (character === "-") return prefix === machine.start ? { ...prefix, isNegative: true } : undefined;
      if (character === ".") return prefix.part !== "fraction" && prefix.digits > 0 ? endWhole(prefix) : undefined;
      return character >= "0" && character <= "9" ? addDigit(prefix, Number(character)) : undefined;
    },
    accepts(prefix) {
      if (prefix.digits === 0) return false;
      let end = prefix.part === "fraction" ? prefix : endWhole(prefix);
      const [toLeast, toMost] = boundsOf(end).map((it, i) => end.orders[i] || -Number(it.fraction.length > end.digits));
      if (!isDense) for (let digits = end.digits; digits < places; digits++) end = divide(end, 0);
      return toLeast >= 0 && toMost <= 0 && end.zeros === zerosNeeded && end.remainder === 0;
    },
    key: (it) => `${it.isNegative}${it.part}${it.digits},${it.orders[0]},${it.orders[1]},${it.zeros},${it.remainder}`,
  };
  const characters = [..."-.0123456789"].map((it) => [it.charCodeAt(0), it.charCodeAt(0) + 1]);
  return buildDfa(alphabetOf(characters, budget), machine, budget);
}

/** A regular expression for any of these whole numbers. One digit may have a zero before it, as Python writes it. */
function anyOf(numbers: readonly number[]): string {
  const lastDigits = new Map<number, string>();
  for (const it of numbers)
    lastDigits.set(Math.floor(it / 10), `${lastDigits.get(Math.floor(it / 10)) ?? ""}${it % 10}`);
  return `(?:${[...lastDigits].map(([tens, digits]) => `${tens || "0?"}[${digits}]`).join("|") || "[]"})`;
}

/** A regular expression for numbers such as `6.02e23`, with the exponents for which any such number is in the range. */
export function scientificPattern({ least, most }: NumberRange): string {
  const sizes = Array.from({ length: MOST_EXPONENT + 1 }, (_, i) => i);
  function withSign(sign: string, from: number, to: number): string {
    const fits = (exponent: number): boolean => Number(`1e${exponent}`) >= from && Number(`1e${exponent + 1}`) <= to;
    const exponents = `\\+?${anyOf(sizes.filter(fits))}|-${anyOf(sizes.filter((it) => fits(-it)))}`;
    return `${sign}[1-9](?:\\.\\d{1,17})?[eE](?:${exponents})`;
  }
  return `^(?:${withSign("", least, most)}|${withSign("-", -most, -least)})$`;
}
