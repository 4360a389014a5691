import { stringifyExactJson } from "@warpfuse/core/kit";
import type { Delta, Reply, ReplyStream } from "@warpfuse/llm";
import { printable } from "./output.ts";

type Output = Pick<NodeJS.WriteStream, "isTTY" | "write">;

/** Prints a reply as it comes: the answer on stdout; reasoning and speed on stderr. */
export class ReplyPrinter {
  /** What has come so far, which outlives an interruption. */
  text = "";
  reasoning = "";
  readonly #answers: Output | undefined;
  readonly #notes: Output;
  /** Where a line has been begun. */
  #open: Output | undefined;

  /** Without `answers`, only the speed is printed. */
  constructor(answers: Output | undefined, notes: Output) {
    this.#answers = answers;
    this.#notes = notes;
  }

  async print(deltas: ReplyStream, onFirstToken?: () => void): Promise<Reply> {
    const start = performance.now();
    let first: { at: number; tokens: number } | undefined;
    try {
      for await (const delta of deltas) {
        if (!first) onFirstToken?.();
        first ??= { at: performance.now(), tokens: delta.ids.length };
        this.#printDelta(delta);
      }
    } finally {
      this.#endLine();
    }
    const reply = await deltas.reply;
    const { promptTokens, cachedTokens, completionTokens } = reply.usage;
    const { at = start, tokens = 0 } = first ?? {};
    const rate = ((completionTokens - tokens) / (performance.now() - at)) * 1000;
    const parts = [
      `${promptTokens} prompt tokens in ${((at - start) / 1000).toFixed(2)} s${cachedTokens > 0 ? `, ${cachedTokens} of them cached` : ""}`,
      `${completionTokens} generated${rate > 0 ? `, ${rate.toFixed(1)} tokens/s` : ""}`,
      ...(reply.finishReason === "length" ? ["cut off by --max-tokens or the context"] : []),
    ];
    if (this.#answers) for (const call of reply.toolCalls) this.#write(this.#answers, `${stringifyExactJson(call)}\n`);
    this.#write(this.#notes, `${parts.join("; ")}\n`);
    return reply;
  }

  #printDelta({ text, reasoning }: Delta): void {
    this.text += text;
    this.reasoning += reasoning;
    if (!this.#answers) return;
    this.#write(this.#notes, reasoning);
    this.#write(this.#answers, text);
  }

  #write(output: Output, text: string): void {
    if (text === "") return;
    if (this.#open !== output) this.#endLine();
    // A pipe gets the model's own text; a terminal would obey the control characters in it.
    output.write(output.isTTY ? text.replaceAll("\r", "").replace(/[^\n\t]+/g, printable) : text);
    this.#open = text.endsWith("\n") ? undefined : output;
  }

  #endLine(): void {
    this.#open?.write("\n");
    this.#open = undefined;
  }
}
