// A listener for a signal runs only between computations. So there is one only while something needs it, and at all
// other times the system ends the process.
import { constants } from "node:os";
import { writeWatchers } from "@warpfuse/core/kit";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

const cleanUps = new Set<() => void>();
let isWriting = false;
let stopInstead: AbortController | undefined;
let caught: readonly NodeJS.Signals[] = [];

function updateListeners(): void {
  for (const signal of SIGNALS) {
    // The system never ends a container's first process.
    const isNeeded = isWriting || cleanUps.size > 0 || process.pid === 1 || caught.includes(signal);
    if (!isNeeded) process.off(signal, interrupt);
    else if (!process.listeners(signal).includes(interrupt)) process.on(signal, interrupt);
  }
}

function stopOnInterrupt(controller: AbortController | undefined, signals: readonly NodeJS.Signals[] = []): void {
  stopInstead = controller;
  caught = signals;
  updateListeners();
}

/** Ends the command as `signal` asks. Leaving through exit() lets core remove a half-written file. */
export function interrupt(signal: NodeJS.Signals): void {
  if (!caught.includes(signal) || !stopInstead) process.exit(128 + constants.signals[signal]);
  stopInstead.abort();
  stopOnInterrupt(undefined);
}

export function exitOnSignals(): void {
  writeWatchers.add((isAnyUnfinished) => {
    isWriting = isAnyUnfinished;
    updateListeners();
  });
  updateListeners();
}

/** Until it is disposed, the next of `signals` aborts `controller` and leaves the command running. */
export function catchInterrupt(
  controller: AbortController,
  signals: readonly NodeJS.Signals[] = ["SIGINT"],
): Disposable {
  stopOnInterrupt(controller, signals);
  return { [Symbol.dispose]: () => stopOnInterrupt(undefined) };
}

/** Runs `cleanUp` on disposal, or before then if the command ends, even by a signal. */
export function beforeEnding(cleanUp: () => void): Disposable {
  cleanUps.add(cleanUp);
  process.once("exit", cleanUp);
  updateListeners();
  return {
    [Symbol.dispose]() {
      cleanUps.delete(cleanUp);
      process.off("exit", cleanUp);
      updateListeners();
      cleanUp();
    },
  };
}

/** Until it is disposed, a terminal sends Ctrl-C as a signal, where readline would have it as a key. */
export function leaveInterruptToSystem(): Disposable {
  const { stdin } = process;
  const wasRaw = stdin.isRaw;
  if (wasRaw) stdin.setRawMode(false);
  return { [Symbol.dispose]: () => void (wasRaw && stdin.setRawMode(true)) };
}
