/** A set of numbers. Both bounds belong to it. */
export interface NumberRange {
  readonly least: number;
  readonly most: number;
  /** Each number is a multiple of all of these, as decimals: 0.3 is one of 0.1. Integers have 1 here. */
  readonly divisors: readonly number[];
}

/** The shortest digits that give a double, with no sign and no exponent. */
export interface Decimal {
  readonly whole: string;
  readonly fraction: string;
}

export function decimalOf(value: number): Decimal {
  const [mantissa, exponent] = Math.abs(value).toExponential().split("e");
  const digits = mantissa.replace(".", "");
  const point = Number(exponent) + 1;
  if (point <= 0) return { whole: "0", fraction: "0".repeat(-point) + digits };
  return { whole: digits.slice(0, point).padEnd(point, "0"), fraction: digits.slice(point) };
}

/** `value` times ten to the power of `places`, which is enough to make it whole. */
function scaled(value: number, places: number): bigint {
  const { whole, fraction } = decimalOf(value);
  return BigInt(whole + fraction.padEnd(places, "0"));
}

function placesOf(values: readonly number[]): number {
  return Math.max(...values.map((it) => decimalOf(it).fraction.length));
}

function greatestDivisor(a: bigint, b: bigint): bigint {
  return b === 0n ? a : greatestDivisor(b, a % b);
}

/** The least common multiple, which is `units` divided by ten to the power of `places`. */
export function commonMultiple(divisors: readonly number[]): { units: bigint; places: number } {
  let places = placesOf(divisors);
  let units = divisors.map((it) => scaled(it, places)).reduce((a, b) => (a * b) / greatestDivisor(a, b));
  for (; places > 0 && units % 10n === 0n; places--) units /= 10n;
  return { units, places };
}

export function isInRange(value: number, { least, most, divisors }: NumberRange): boolean {
  const places = placesOf([value, ...divisors]);
  return value >= least && value <= most && divisors.every((it) => scaled(value, places) % scaled(it, places) === 0n);
}

/** The next double up. It makes an exclusive bound inclusive, so that no long decimal rounds onto the bound. */
export function nextAbove(value: number): number {
  if (value === 0) return Number.MIN_VALUE;
  const double = Float64Array.of(value);
  new BigInt64Array(double.buffer)[0] += value > 0 ? 1n : -1n;
  return double[0];
}
