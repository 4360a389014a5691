/** Where the longest end of `text` begins that could grow into `marker`; `text.length` if none could. */
export function startOfPartial(text: string, marker: string): number {
  let start = Math.max(0, text.length - marker.length + 1);
  while (start < text.length && !marker.startsWith(text.slice(start))) start++;
  return start;
}

/** Passes text on up to the first stop string, holding back what could become one. */
export class StopStrings {
  hasStopped = false;
  readonly #stops: readonly string[];
  #held = "";

  constructor(stops: readonly string[]) {
    this.#stops = stops;
  }

  push(piece: string): string {
    if (this.hasStopped) return "";
    const text = this.#held + piece;
    // The first to be complete counts, as it would if the text came a character at a time.
    const first = this.#stops
      .map((stop) => ({ start: text.indexOf(stop), length: stop.length }))
      .filter(({ start }) => start >= 0)
      .sort((a, b) => a.start + a.length - (b.start + b.length) || a.start - b.start)
      .at(0);
    this.hasStopped = first !== undefined;
    const end = first?.start ?? Math.min(text.length, ...this.#stops.map((stop) => startOfPartial(text, stop)));
    this.#held = this.hasStopped ? "" : text.slice(end);
    return text.slice(0, end);
  }

  flush(): string {
    return this.#held;
  }
}
