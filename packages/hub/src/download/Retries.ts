import { setTimeout as sleep } from "node:timers/promises";
import { WarpfuseError } from "@warpfuse/core";
import { warn } from "@warpfuse/core/kit";

const MOST_RETRIES = 5;
const FIRST_WAIT_MS = 250;
/** The Hub counts requests in windows of five minutes. */
const LONGEST_WAIT_MS = 310_000;
const SILENT_WAIT_MS = 5000;

/** A failure that another try may not meet. */
export class TransientError extends WarpfuseError {
  /** How long the server asked us to wait. */
  readonly waitMs: number | undefined;

  constructor(message: string, { waitMs, ...options }: ErrorOptions & { waitMs?: number } = {}) {
    super("ERR_FILE", message, options);
    this.waitMs = waitMs;
  }
}

/** Counts the failures in a row of one request, and waits longer after each. */
export class Retries {
  readonly #signal: AbortSignal | undefined;
  #failures = 0;

  constructor(signal: AbortSignal | undefined) {
    this.#signal = signal;
  }

  /** After progress, a failure is the first again. */
  reset(): void {
    this.#failures = 0;
  }

  /** Resolves when it is time for the next try, or throws `error` if there is to be none. */
  async after(error: unknown): Promise<void> {
    this.#signal?.throwIfAborted();
    if (!(error instanceof TransientError) || this.#failures === MOST_RETRIES) throw error;
    const waitMs = error.waitMs ?? FIRST_WAIT_MS * 2 ** this.#failures;
    if (waitMs > LONGEST_WAIT_MS) throw error;
    if (waitMs > SILENT_WAIT_MS) warn(`${error.message}; waiting ${Math.ceil(waitMs / 1000)} s, as it asks`);
    this.#failures++;
    await sleep(waitMs, undefined, { signal: this.#signal }).catch(() => this.#signal?.throwIfAborted());
  }
}
