/** Where the longest end of `text` begins that could grow into `marker`; `text.length` if none could. */
function startOfPartial(text: string, marker: string): number {
  let start = Math.max(0, text.length - marker.length + 1);
  while (start < text.length && !marker.startsWith(text.slice(start))) start++;
  return start;
}

/** Passes text on up to the first stop string, holding back what could become one. */
export class StopStrings {
  /** The one that ended the text. */
  found: string | undefined;
  /** While this is false, stop strings pass as text. */
  isOn = true;
  readonly #stops: readonly string[];
  #held = "";

  constructor(stops: readonly string[]) {
    this.#stops = stops;
  }

  push(piece: string): string {
    if (this.#stops.length === 0) return piece;
    if (this.found) return "";
    const text = this.#held + piece;
    // The first to be complete counts, as it would if the text came a character at a time.
    const first = this.#stops
      .map((stop) => ({ start: text.indexOf(stop), stop }))
      .filter(({ start }) => this.isOn && start >= 0)
      .sort((a, b) => a.start + a.stop.length - (b.start + b.stop.length) || a.start - b.start)
      .at(0);
    this.found = first?.stop;
    const end = first?.start ?? Math.min(text.length, ...this.#stops.map((stop) => startOfPartial(text, stop)));
    this.#held = first ? "" : text.slice(end);
    return text.slice(0, end);
  }

  flush(): string {
    const held = this.#held;
    this.#held = "";
    return held;
  }
}
