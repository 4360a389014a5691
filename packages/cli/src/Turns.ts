import { on } from "node:events";
import { createInterface, type Interface } from "node:readline";
import { interrupt } from "./interruption.ts";

/** Asks a terminal to put marks around what is pasted, or to stop doing so. */
const BRACKETED_PASTE = { on: "\x1b[?2004h", off: "\x1b[?2004l" };

/** Nobody types this fast. So where a terminal marks no pastes, lines this close together were pasted. */
const PASTE_GAP_MILLISECONDS = 20;

/** A user's turns from stdin: each line of a pipe, or in a terminal all that is typed or pasted before Enter. */
export class Turns implements AsyncIterable<string>, Disposable {
  readonly isInteractive = Boolean(process.stdin.isTTY);
  readonly #reader: Interface = createInterface({
    input: process.stdin,
    output: this.isInteractive ? process.stderr : undefined,
  });
  /** The lines of the turn that is being entered. */
  #lines: string[] = [];
  #isPasting = false;
  #isClosed = false;
  #pause: NodeJS.Timeout | undefined;

  constructor() {
    // In a terminal, readline takes Ctrl-C as a key, so no signal is sent.
    this.#reader.on("SIGINT", () => interrupt("SIGINT"));
    this.#reader.on("line", (line) => this.#addLine(line));
    this.#reader.on("close", () => {
      this.#isClosed = true;
      this.#endTurn();
      this.#reader.emit("done");
    });
    process.stdin.on("keypress", this.#onKey);
    process.on("exit", this.#stopMarkingPastes);
  }

  async *[Symbol.asyncIterator](): AsyncIterator<string> {
    const turns = on(this.#reader, "turn", { close: ["done"] });
    this.#prompt();
    for await (const [turn] of turns) {
      // A signal may end the command during a reply, and would leave the terminal in that mode.
      this.#stopMarkingPastes();
      yield turn.replace(/^\uFEFF/, "");
      this.#prompt();
    }
  }

  [Symbol.dispose](): void {
    this.#reader.close();
    this.#stopMarkingPastes();
    process.stdin.off("keypress", this.#onKey);
    process.off("exit", this.#stopMarkingPastes);
  }

  readonly #onKey = (_: unknown, { name }: { name?: string }): void => {
    if (name === "paste-start" || name === "paste-end") this.#isPasting = name === "paste-start";
  };

  readonly #stopMarkingPastes = (): void => {
    if (this.#reader.terminal) process.stderr.write(BRACKETED_PASTE.off);
  };

  #prompt(): void {
    if (!this.isInteractive || this.#isClosed) return;
    if (this.#reader.terminal) process.stderr.write(BRACKETED_PASTE.on);
    this.#reader.prompt(true);
  }

  #addLine(line: string): void {
    this.#lines.push(line);
    clearTimeout(this.#pause);
    if (!this.isInteractive) this.#endTurn();
    else if (!this.#isPasting) this.#pause = setTimeout(() => this.#afterPause(), PASTE_GAP_MILLISECONDS);
  }

  /** A paste whose last line has no line break waits for Enter. */
  #afterPause(): void {
    if (this.#reader.line === "") this.#endTurn();
  }

  #endTurn(): void {
    clearTimeout(this.#pause);
    if (this.#lines.length > 0) this.#reader.emit("turn", this.#lines.join("\n").replace(/\n+$/, ""));
    this.#lines = [];
  }
}
