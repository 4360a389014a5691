import { inspect } from "node:util";
import { WarpfuseError } from "./WarpfuseError.ts";

/** A value as it appears in an error message: short, on one line. */
export function show(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.length > 200 ? `${value.slice(0, 200)}...` : value);
  return inspect(value, { depth: 1, breakLength: Infinity, maxArrayLength: 8, maxStringLength: 40, compact: true });
}

export function showShape(shape: readonly (number | string)[]): string {
  return `[${shape.join(", ")}]`;
}

export function showBytes(bytes: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`;
}

/** "a, b or c" */
export function listed(items: readonly string[], conjunction = "or"): string {
  return items.length < 2 ? items.join("") : `${items.slice(0, -1).join(", ")} ${conjunction} ${items.at(-1)}`;
}

export function unexpected(name: string, expected: string, value: unknown): WarpfuseError {
  return new WarpfuseError("ERR_ARGUMENT", `${name} must be ${expected}, but is ${show(value)}`);
}

export type JsonObject = Readonly<Record<string, unknown>>;

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Whether an object is a literal, and not an instance of a class. */
export function isPlain(value: object): boolean {
  const prototype = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null || Object.getPrototypeOf(prototype) === null;
}

export function expectInteger(name: string, value: unknown, least: number, most = Number.MAX_SAFE_INTEGER): number {
  if (Number.isSafeInteger(value) && (value as number) >= least && (value as number) <= most) return value as number;
  const range = most === Number.MAX_SAFE_INTEGER ? `of at least ${least}` : `from ${least} to ${most}`;
  throw unexpected(name, `an integer ${range}`, value);
}

/** Checks an option that may be left out. */
export function expectCallback(name: string, value: unknown): void {
  if (value !== undefined && typeof value !== "function") throw unexpected(name, "a function", value);
}

/** Checks a `signal` option, which may be left out. */
export function expectSignal(signal: unknown): void {
  if (signal !== undefined && !(signal instanceof AbortSignal)) throw unexpected("signal", "an AbortSignal", signal);
}

/** Checks that `value` is an object with no key but those known, so that a misspelling is not ignored. */
export function expectKeys(
  name: string,
  value: unknown,
  known: readonly string[],
): asserts value is Record<string, unknown> {
  if (!isRecord(value)) throw unexpected(name, "an object", value);
  // A tensor, a promise or a Map has no keys, and would pass for `{}`.
  if (!isPlain(value) && Object.keys(value).length === 0 && !known.some((key) => key in value))
    throw unexpected(name, known.length > 0 ? `an object such as { ${known.at(0)} }` : "a plain object", value);
  const unknown = Object.keys(value).find((key) => !known.includes(key) && value[key] !== undefined);
  if (unknown === undefined) return;
  const choices = known.length > 0 ? `expected ${listed(known)}` : "none is expected";
  throw new WarpfuseError("ERR_ARGUMENT", `${show(unknown)} is unknown in ${name}; ${choices}`);
}

/** Calls a function whose effect must be over when it returns. */
export function callSynchronously<T>(caller: string, fn: () => T): T {
  if (typeof fn !== "function") throw unexpected(`${caller}: the argument`, "a function", fn);
  const result = fn();
  if (typeof (result as PromiseLike<unknown> | undefined)?.then !== "function") return result;
  // The caller gets our error instead of this promise, so nobody else can handle its rejection.
  Promise.resolve(result).catch(() => {});
  throw new WarpfuseError("ERR_ARGUMENT", `${caller}: the function returned a promise; await outside ${caller}`);
}
