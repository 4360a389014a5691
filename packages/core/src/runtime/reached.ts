import { setImmediate, setTimeout } from "node:timers/promises";
import type { Marker } from "./Backend.ts";

/** A timer takes a millisecond, which would double a short wait. So short waits poll on every turn of the loop. */
const EAGER_MILLISECONDS = 20;

/** Told how long a wait for a GPU has lasted, as it goes on and when it ends. What it throws ends the wait. */
export type WaitWatcher = (milliseconds: number) => void;

/** For work that another process can keep from ever ending. */
export const waitWatchers = new Set<WaitWatcher>();

/** One look at a marker, for a wait that began at `start`. */
export function poll(marker: Marker, start: number): boolean {
  const isReached = marker.isReached();
  if (marker.isWatched) for (const watcher of waitWatchers) watcher(performance.now() - start);
  return isReached;
}

/** Settles when the device reaches the marker, and rejects if it faults first. */
export async function reached(marker: Marker): Promise<void> {
  const start = performance.now();
  while (!poll(marker, start)) await (performance.now() - start < EAGER_MILLISECONDS ? setImmediate() : setTimeout(1));
}
