import { setImmediate, setTimeout } from "node:timers/promises";
import type { Marker } from "./Backend.ts";

/** A timer takes a millisecond, which would double a short wait. So short waits poll on every turn of the loop. */
const EAGER_MILLISECONDS = 20;

/** Settles when the device reaches the marker, and rejects if it faults first. */
export async function reached(marker: Marker): Promise<void> {
  const start = performance.now();
  while (!marker.isReached()) await (performance.now() - start < EAGER_MILLISECONDS ? setImmediate() : setTimeout(1));
}
