const MOST_BYTES = 128 * 2 ** 20;

export interface Forgetful {
  forget(): void;
}

/** Bounds what the automata of one compiler have remembered. The one that holds the most gives way. */
export class StateMemory {
  readonly #held = new Map<Forgetful, number>();
  #bytes = 0;

  add(owner: Forgetful, bytes: number): void {
    this.#held.set(owner, (this.#held.get(owner) ?? 0) + bytes);
    this.#bytes += bytes;
  }

  trim(): void {
    while (this.#bytes > MOST_BYTES) this.release([...this.#held].reduce((a, b) => (b[1] > a[1] ? b : a))[0]);
  }

  release(owner: Forgetful): void {
    owner.forget();
    this.#bytes -= this.#held.get(owner) ?? 0;
    this.#held.delete(owner);
  }
}
