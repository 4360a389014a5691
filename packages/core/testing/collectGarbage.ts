import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

setFlagsFromString("--expose-gc");

/** A full collection. Finalizers run once the event loop turns. */
export const collectGarbage: () => void = runInNewContext("gc");
