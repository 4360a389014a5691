import { constants } from "node:os";

let stopInstead: (() => void) | undefined;

/** Ends the command as `signal` asks. Leaving through exit() lets core remove a half-written file. */
export function interrupt(signal: "SIGINT" | "SIGTERM" | "SIGHUP"): void {
  const stop = signal === "SIGINT" ? stopInstead : undefined;
  stopInstead = undefined;
  if (stop) stop();
  else process.exit(128 + constants.signals[signal]);
}

/** Until it is disposed, the next Ctrl-C aborts `signal` and leaves the command running. */
export function catchInterrupt(): Disposable & { readonly signal: AbortSignal } {
  const controller = new AbortController();
  stopInstead = () => controller.abort();
  return {
    signal: controller.signal,
    [Symbol.dispose]: () => {
      stopInstead = undefined;
    },
  };
}
