const MOST_BYTES = 128 * 2 ** 20;
const LARGE_BYTES = MOST_BYTES / 4;

export interface Forgetful {
  forget(): void;
}

/**
 * Bounds what the automata of one compiler have remembered. A large one gives way first, so that it cannot push out
 * all others. Otherwise the oldest does, so that idle ones cannot keep a busy one from growing.
 */
export class StateMemory {
  readonly #held = new Map<Forgetful, number>();
  #bytes = 0;

  add(owner: Forgetful, bytes: number): void {
    this.#held.set(owner, (this.#held.get(owner) ?? 0) + bytes);
    this.#bytes += bytes;
  }

  trim(): void {
    if (this.#bytes <= MOST_BYTES) return;
    for (const [owner, bytes] of this.#held) if (bytes > LARGE_BYTES) this.release(owner);
    for (const owner of this.#held.keys()) {
      if (this.#bytes <= MOST_BYTES) return;
      this.release(owner);
    }
  }

  release(owner: Forgetful): void {
    owner.forget();
    this.#bytes -= this.#held.get(owner) ?? 0;
    this.#held.delete(owner);
  }
}
