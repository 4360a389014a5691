import { setTimeout } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { isMainThread } from "node:worker_threads";

setFlagsFromString("--expose-gc");
const gc: (options: object) => void = runInNewContext("gc");
// V8 takes cached code only under the flags that it was compiled with. Threads share their flags, so among them one
// would clear this one just as another needs it.
if (isMainThread) setFlagsFromString("--no-expose-gc");

/**
 * A full collection. It also returns V8's young generation to the system, which would otherwise add tens of megabytes
 * to the resident size at a moment of its own choosing. Finalizers run once the event loop turns.
 */
export function collectGarbage(): void {
  gc({ type: "major", execution: "sync", flavor: "last-resort" });
}

/** Frees what earlier tests dropped, which a finalizer could otherwise do between two counts of live bytes. */
export async function freeDropped(): Promise<void> {
  gc({ type: "major", execution: "sync" });
  await setTimeout(10);
}
