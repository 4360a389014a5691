// A listener for a signal runs only between computations. So there is one only while something needs it, and at all
// other times the system ends the process.
import { constants } from "node:os";
import { writeWatchers } from "@warpfuse/core/kit";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

let isWriting = false;
let stopInstead: AbortController | undefined;

function updateListeners(): void {
  for (const signal of SIGNALS) {
    // The system never ends a container's first process.
    const isNeeded = isWriting || process.pid === 1 || (signal === "SIGINT" && stopInstead !== undefined);
    if (!isNeeded) process.off(signal, interrupt);
    else if (!process.listeners(signal).includes(interrupt)) process.on(signal, interrupt);
  }
}

function stopOnInterrupt(controller: AbortController | undefined): void {
  stopInstead = controller;
  updateListeners();
}

/** Ends the command as `signal` asks. Leaving through exit() lets core remove a half-written file. */
export function interrupt(signal: NodeJS.Signals): void {
  if (signal !== "SIGINT" || !stopInstead) process.exit(128 + constants.signals[signal]);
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

/** Until it is disposed, the next Ctrl-C aborts `controller` and leaves the command running. */
export function catchInterrupt(controller: AbortController): Disposable {
  stopOnInterrupt(controller);
  return { [Symbol.dispose]: () => stopOnInterrupt(undefined) };
}

/** Until it is disposed, a terminal sends Ctrl-C as a signal, where readline would have it as a key. */
export function leaveInterruptToSystem(): Disposable {
  const { stdin } = process;
  const wasRaw = stdin.isRaw;
  if (wasRaw) stdin.setRawMode(false);
  return { [Symbol.dispose]: () => void (wasRaw && stdin.setRawMode(true)) };
}
