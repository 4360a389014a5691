import { setImmediate } from "node:timers/promises";

let last: Promise<void> = Promise.resolve();

/**
 * The server shares its thread with the engine. Heavy work waits here before each of its slices, and one slice runs
 * in a turn of the event loop, however many requests have some.
 */
export function nextTurn(): Promise<void> {
  last = last.then(() => setImmediate());
  return last;
}
