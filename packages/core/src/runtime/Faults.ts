import { WarpfuseError } from "../WarpfuseError.ts";

/** Host memory that kernels can write. */
export interface SharedWords {
  readonly address: number;
  readonly words: Int32Array;
}

/** One for each kind of mistake of each operation. */
const MOST_FLAGS = 1024;

/** Mistakes that queued work has found, such as an index past the end. The next wait throws the first of them. */
export class Faults {
  /** By the index of its flag. */
  readonly #messages: string[] = [];
  #flags: SharedWords | undefined;
  #found: Error | undefined;

  /** The address of the word that a kernel sets to report `message`. */
  flagFor(message: string, allocate: (count: number) => SharedWords): number {
    this.#flags ??= allocate(MOST_FLAGS);
    if (!this.#messages.includes(message)) {
      if (this.#messages.length === MOST_FLAGS)
        throw new WarpfuseError("ERR_CONFIG", `plans may have ${MOST_FLAGS} different fault flags at most`);
      this.#messages.push(message);
    }
    return this.#flags.address + Int32Array.BYTES_PER_ELEMENT * this.#messages.indexOf(message);
  }

  /** For work on the CPU. */
  report(error: Error): void {
    this.#found ??= error;
  }

  /** Throws once for all that was found so far. The device stays usable. */
  throwIfFound(): void {
    const words = this.#flags?.words;
    for (let i = 0; words && i < this.#messages.length; i++) {
      if (words[i] === 0) continue;
      words[i] = 0;
      this.report(new WarpfuseError("ERR_INDEX", this.#messages[i]));
    }
    const found = this.#found;
    this.#found = undefined;
    if (found) throw found;
  }
}
