import { listed, show, unexpected } from "../expectations.ts";

/** Checks an option, which is undefined when not given, and gives its value. */
export type OptionRule<T> = (value: unknown, name: string) => T;

export type OptionRules<Options> = { readonly [Name in keyof Options]-?: OptionRule<Options[Name]> };

/** One of the given values; the first by default. */
export function oneOf<const T>(...choices: readonly T[]): OptionRule<T> {
  return (value, name) => {
    if (value === undefined) return choices[0];
    if (choices.includes(value as T)) return value as T;
    throw unexpected(name, listed(choices.filter((choice) => choice !== undefined).map(show)), value);
  };
}

export function finiteNumber<Fallback extends number | undefined>(fallback: Fallback): OptionRule<number | Fallback> {
  return (value, name) => {
    if (value === undefined) return fallback;
    if (Number.isFinite(value)) return value as number;
    throw unexpected(name, "a finite number", value);
  };
}

/** What a norm adds to its mean square; 1e-6 by default. */
export const normEps: OptionRule<number> = (value, name) => {
  const eps = finiteNumber(1e-6)(value, name);
  if (eps >= 0) return eps;
  throw unexpected(name, "at least 0", eps);
};
