/** Lets one task run at a time. Those who ask take turns, and each one's tasks run in the order of their arrival. */
export class Turns {
  /** For each asker, the functions that start its waiting tasks. The first entry is next. */
  readonly #waiting = new Map<unknown, Set<() => void>>();
  #isBusy = false;

  /** A task whose signal is aborted while it waits never runs. */
  async take<T>(asker: unknown, signal: AbortSignal, task: () => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    if (this.#isBusy) await this.#wait(asker, signal);
    this.#isBusy = true;
    try {
      return await task();
    } finally {
      this.#passOn(asker);
    }
  }

  #wait(asker: unknown, signal: AbortSignal): Promise<void> {
    const own = this.#waiting.get(asker) ?? new Set();
    this.#waiting.set(asker, own);
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        signal.removeEventListener("abort", leave);
        own.delete(leave);
        if (own.size === 0) this.#waiting.delete(asker);
        if (signal.aborted) reject(signal.reason);
        else resolve();
      };
      signal.addEventListener("abort", leave);
      own.add(leave);
    });
  }

  #passOn(last: unknown): void {
    const own = this.#waiting.get(last);
    this.#waiting.delete(last);
    if (own) this.#waiting.set(last, own);
    const [[start] = []] = this.#waiting.values();
    this.#isBusy = start !== undefined;
    start?.();
  }
}
