/** A step of parsing. It yields while it waits for more of the output. */
export type Reading<T> = Generator<void, T, void>;

/** Whether the model ended its turn, or a limit cut it off. */
export type Ending = "turn" | "cut";

const MOST_NAME_CHARACTERS = 256;

/** Doubtful markup is read twice. Past this many characters of that, the rest is text, so the time stays linear. */
const MOST_REREAD = 2 ** 20;

/**
 * A place in output that is still being written. Its readers see one character at a time, and wait for the next, so
 * what they find cannot depend on how the output was cut into tokens.
 */
export class Cursor {
  position = 0;
  ending: Ending | undefined;
  readonly #characters: string[] = [];
  /** How many characters `rewind` has gone back over. */
  #reread = 0;

  get length(): number {
    return this.#characters.length;
  }

  get mayReread(): boolean {
    return this.#reread < MOST_REREAD;
  }

  append(piece: string): void {
    for (const character of piece) this.#characters.push(character);
  }

  slice(start: number, end = this.position): string {
    return this.#characters.slice(start, end).join("");
  }

  rewind(position: number): void {
    this.#reread += this.position - position;
    this.position = position;
  }

  /** The next character, or "" at the end. */
  *peek(): Reading<string> {
    while (this.position === this.length && !this.ending) yield;
    return this.#characters[this.position] ?? "";
  }

  *next(): Reading<string> {
    const character = yield* this.peek();
    if (character) this.position++;
    return character;
  }

  /** Passes `literal`, if it comes next. */
  *take(literal: string): Reading<boolean> {
    const start = this.position;
    for (const character of literal) {
      if ((yield* this.next()) === character) continue;
      this.position = start;
      return false;
    }
    return true;
  }

  *takeWhile(pattern: RegExp, most = Number.POSITIVE_INFINITY): Reading<string> {
    const start = this.position;
    while (this.position - start < most && pattern.test(yield* this.peek())) this.position++;
    return this.slice(start);
  }

  takeSpace(): Reading<string> {
    return this.takeWhile(/[ \t\r\n]/);
  }

  /** Passes a tag such as `<function=NAME>`, if it comes next, and gives its name. */
  *takeNamed(opening: string): Reading<string | undefined> {
    const start = this.position;
    const name = (yield* this.take(opening)) && (yield* this.takeWhile(/[^<>\n]/, MOST_NAME_CHARACTERS));
    if (name && (yield* this.take(">"))) return name;
    this.position = start;
    return undefined;
  }

  /** What `reading` finds, without passing it. */
  *lookAhead<T>(reading: Reading<T>): Reading<T> {
    const start = this.position;
    const found = yield* reading;
    this.rewind(start);
    return found;
  }
}
