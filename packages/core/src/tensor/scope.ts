import { callSynchronously } from "../expectations.ts";
import { expectArguments } from "../surplusArguments.ts";

interface Handle {
  dispose(): void;
}

/** The handles of each open scope, the innermost last. */
let open: Handle[][] = [];

/** Puts a new tensor in the care of the innermost scope, if there is one. */
export function enlist(tensor: Handle): void {
  open.at(-1)?.push(tensor);
}

/** Every handle that an open scope will dispose, back to the nearest `unscoped`. */
export function scopedHandles(): Handle[] {
  return open.flat();
}

/** Runs `fn` outside every scope: the tensors it makes are the caller's to dispose. */
export function unscoped<T>(fn: () => T): T {
  const outer = open;
  open = [];
  try {
    return fn();
  } finally {
    open = outer;
  }
}

/** Every object that `root` holds, through properties, arrays, maps and sets. */
function reachableFrom(root: unknown): Set<unknown> {
  const found = new Set([root]);
  for (const value of found) {
    if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) continue;
    for (const child of value instanceof Map || value instanceof Set ? value.values() : Object.values(value)) {
      if (typeof child === "object") found.add(child);
    }
  }
  return found;
}

/**
 * Runs `fn`, and disposes every tensor made in it but those it returns, alone or inside arrays and objects.
 * `fn` must not return a promise.
 */
export function scope<T>(fn: () => T): T {
  expectArguments("scope", arguments, 1);
  const inner: Handle[] = [];
  let result: T | undefined;
  open.push(inner);
  try {
    result = callSynchronously("scope", fn);
    return result;
  } finally {
    open.pop();
    const kept = reachableFrom(result);
    for (const tensor of inner) {
      if (kept.has(tensor)) enlist(tensor);
      else tensor.dispose();
    }
  }
}
