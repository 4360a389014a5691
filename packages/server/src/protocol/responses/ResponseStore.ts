/** A map's entry, beside its text. */
const ENTRY_BYTES = 200;

const sizeOf = (text: string): number => 2 * text.length + ENTRY_BYTES;

/** Texts by id. Past its size, it forgets those that were used longest ago. */
class Shelf {
  readonly #most: number;
  readonly #texts = new Map<string, string>();
  #bytes = 0;

  constructor(most: number) {
    this.#most = most;
  }

  get(id: string): string | undefined {
    const text = this.#texts.get(id);
    if (text !== undefined) this.set(id, text);
    return text;
  }

  set(id: string, text: string): void {
    this.delete(id);
    if (sizeOf(text) > this.#most) return;
    this.#texts.set(id, text);
    this.#bytes += sizeOf(text);
    while (this.#bytes > this.#most) this.delete(this.#texts.keys().next().value as string);
  }

  delete(id: string): boolean {
    const text = this.#texts.get(id);
    if (text !== undefined) this.#bytes -= sizeOf(text);
    return this.#texts.delete(id);
  }
}

/** What is kept of a response. Each part is forgotten by itself. */
export interface StoredParts {
  /** Its own input items, and the response that it went on from. */
  readonly input: { readonly items: readonly unknown[]; readonly previous: string | undefined };
  readonly output: readonly { readonly id: string }[];
  /** The rest of the response. */
  readonly head: object;
}

/** One API key's recent responses. They are kept as JSON, whose size is known. */
export class ResponseStore {
  readonly #shelves: Readonly<Record<keyof StoredParts, Shelf>>;

  constructor(mostBytes: number) {
    // A client that repeats its whole history at every turn must not push out the outputs that it refers to.
    this.#shelves = {
      input: new Shelf(mostBytes / 2),
      output: new Shelf((3 * mostBytes) / 8),
      head: new Shelf(mostBytes / 8),
    };
  }

  keep(id: string, parts: StoredParts): void {
    for (const [name, shelf] of Object.entries(this.#shelves))
      shelf.set(id, JSON.stringify(parts[name as keyof StoredParts]));
  }

  /** `onRead` is told the length first, and may refuse it. */
  read<Name extends keyof StoredParts>(
    id: string,
    name: Name,
    onRead?: (length: number) => void,
  ): StoredParts[Name] | undefined {
    const json = this.#shelves[name].get(id);
    if (json === undefined) return undefined;
    onRead?.(json.length);
    return JSON.parse(json);
  }

  /** Whether any of it was there. */
  delete(id: string): boolean {
    return Object.values(this.#shelves)
      .map((it) => it.delete(id))
      .includes(true);
  }
}
