import type { Delta, Reply } from "@warpfuse/llm";

/** A run of reasoning, a run of text or one call: an item of Responses, and a content block of Messages. */
export type Block = {
  readonly index: number;
  /** For a call, the JSON of its arguments. */
  text: string;
  /** Set when it closes, unless it was cut off or is a malformed call. */
  isWhole: boolean;
} & Kind;

type Kind =
  { readonly kind: "reasoning" | "text" } | { readonly kind: "call"; readonly id: string; readonly name: string };

export type Step =
  | { readonly action: "open" | "close"; readonly block: Block }
  | { readonly action: "add"; readonly block: Block; readonly piece: string };

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Sorts a reply's deltas into blocks, of which one is open at a time. */
export class Blocks {
  readonly all: Block[] = [];
  #open: Block | undefined;
  readonly #steps: Step[] = [];

  /** Those of a reply that is not streamed. */
  static of(reply: Reply): Block[] {
    const blocks = new Blocks();
    const toolCalls = (reply.message.tool_calls ?? []).map((it, index) => ({ index, id: it.id, ...it.function }));
    blocks.push({ ...reply, toolCalls });
    blocks.end(reply);
    return blocks.all;
  }

  push({ reasoning, text, toolCalls }: Pick<Delta, "reasoning" | "text" | "toolCalls">): Step[] {
    for (const call of toolCalls) if (call.id === undefined) this.#add(call.arguments);
    this.#continue("reasoning", reasoning);
    this.#continue("text", text);
    for (const { id, name = "", arguments: json } of toolCalls) {
      if (id === undefined) continue;
      this.#begin({ kind: "call", id, name });
      this.#add(json);
    }
    return this.#steps.splice(0);
  }

  end({ finishReason }: Reply): Step[] {
    // Agents take a turn with neither text nor a call for an unfinished one, and ask again.
    if (finishReason === "stop" && this.all.every((it) => it.kind === "reasoning")) this.#begin({ kind: "text" });
    this.#close(finishReason === "length");
    return this.#steps.splice(0);
  }

  #continue(kind: "reasoning" | "text", piece: string): void {
    if (piece && this.#open?.kind !== kind) this.#begin({ kind });
    this.#add(piece);
  }

  #begin(kind: Kind): void {
    this.#close(false);
    this.#open = { ...kind, index: this.all.length, text: "", isWhole: false };
    this.all.push(this.#open);
    this.#steps.push({ action: "open", block: this.#open });
  }

  #add(piece: string): void {
    if (!this.#open || !piece) return;
    this.#open.text += piece;
    this.#steps.push({ action: "add", block: this.#open, piece });
  }

  #close(isCut: boolean): void {
    const block = this.#open;
    if (!block) return;
    block.isWhole = block.kind === "call" ? isJson(block.text) : !isCut;
    this.#steps.push({ action: "close", block });
    this.#open = undefined;
  }
}
