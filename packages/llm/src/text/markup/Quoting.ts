/** Follows an answer's Markdown, to tell whether what comes next is quoted. */
export class Quoting {
  /** The backticks or tildes that opened the code block. */
  #fence: string | undefined;
  #line = "";
  #isLineBlank = true;
  #inCode = false;
  #inQuotes = false;

  get isQuoted(): boolean {
    return this.#fence !== undefined || this.#inCode || this.#inQuotes;
  }

  get isAtLineStart(): boolean {
    return this.#isLineBlank;
  }

  push(character: string): void {
    if (character === "\n") {
      this.#endLine();
      return;
    }
    this.#line += character;
    if (character === "`") this.#inCode = !this.#inCode;
    if (character === '"') this.#inQuotes = !this.#inQuotes;
    this.#isLineBlank &&= /\s/.test(character);
  }

  #endLine(): void {
    const [, fence, rest] = /^\s*(`{3,}|~{3,})([^`]*)$/.exec(this.#line) ?? [];
    if (this.#fence === undefined) this.#fence = fence;
    else if (fence?.startsWith(this.#fence) && rest.trim() === "") this.#fence = undefined;
    this.#line = "";
    this.#isLineBlank = true;
    this.#inCode = false;
    this.#inQuotes = false;
  }
}
