// JavaScript drops the arguments that a function does not name. Public functions refuse them instead.
import { show } from "./expectations.ts";
import { WarpfuseError } from "./WarpfuseError.ts";

type Callable = (...args: never[]) => unknown;

/** Whether these are the `(value, key, collection)` that `map`, `forEach` and their like pass. */
function isFromCollection(args: ArrayLike<unknown>): boolean {
  const [value, key, collection] = Array.from(args);
  if (args.length !== 3) return false;
  if (collection instanceof Map || collection instanceof Set) return collection.has(key);
  const isList = Array.isArray(collection) || ArrayBuffer.isView(collection);
  return isList && typeof key === "number" && Object.is((collection as unknown[])[key], value);
}

/** The arguments that the caller meant: without what a collection's loop adds. */
export function meantArguments<Args extends unknown[]>(args: Args): Args {
  return args.length === 3 && isFromCollection(args) ? (args.slice(0, 1) as Args) : args;
}

/** Refuses a method's arguments past the first `most`, as in `fill(value, start)`. */
export function expectMethodArguments(name: string, args: ArrayLike<unknown>, most: number): void {
  if (args.length <= most) return;
  const at = Array.from(args).findIndex((it, i) => i >= most && it !== undefined);
  if (at < 0 || isFromCollection(args)) return;
  const taken = ["no arguments", "1 argument"][most] ?? `${most} arguments`;
  throw new WarpfuseError("ERR_ARGUMENT", `${name}: takes ${taken}, but argument ${at + 1} is ${show(args[at])}`);
}

/** Refuses a function's arguments past the first `most`. The index that `Array.from(list, fn)` adds is let through. */
export function expectArguments(name: string, args: ArrayLike<unknown>, most: number): void {
  if (args.length > most && !(args.length === 2 && Number.isInteger(args[1]))) expectMethodArguments(name, args, most);
}

/** `fn`, refusing arguments past the first `most`. If `fn` is async, the refusal is a rejection. */
export function withArity<F extends Callable>(name: string, most: number, fn: F): F {
  function limited(this: unknown, ...args: never[]): unknown {
    if (args.length <= most) return fn.apply(this, args);
    try {
      expectMethodArguments(name, args, most);
    } catch (error) {
      if (fn.constructor.name === "AsyncFunction") return Promise.reject(error);
      throw error;
    }
    return fn.apply(this, args);
  }
  return Object.defineProperty(limited, "name", { value: name }) as F;
}
