import type { ContentPart, Message, MessageToolCall, PictureSource } from "@warpfuse/llm";

/** A text or a picture. */
export type Piece = string | PictureSource;

const partOf = (piece: Piece): ContentPart =>
  typeof piece === "string" ? { type: "text", text: piece } : { type: "image_url", image_url: piece };

interface Turn {
  readonly role: "assistant";
  readonly content: ContentPart[];
  reasoning_content?: string;
  readonly tool_calls: MessageToolCall[];
}

/** Gathers a protocol's items or blocks into the model's messages. The assistant's adjacent ones are one turn. */
export class Conversation {
  readonly messages: Message[] = [];
  #lastTurn: Turn | undefined;

  say(role: "system" | "developer" | "user" | "assistant", pieces: readonly Piece[]): void {
    if (role !== "assistant") this.messages.push({ role, content: pieces.map(partOf) });
    else this.#turn().content.push(...pieces.map(partOf));
  }

  reasoning(text: string): void {
    if (text === "") return;
    const turn = this.#turn();
    turn.reasoning_content = (turn.reasoning_content ?? "") + text;
  }

  call(id: string | undefined, name: string, json: string): void {
    this.#turn().tool_calls.push({ id, type: "function", function: { name, arguments: json } });
  }

  result(id: string | undefined, pieces: readonly Piece[]): void {
    this.messages.push({ role: "tool", tool_call_id: id, content: pieces.map(partOf) });
  }

  #turn(): Turn {
    if (this.#lastTurn && this.#lastTurn === this.messages.at(-1)) return this.#lastTurn;
    this.#lastTurn = { role: "assistant", content: [], tool_calls: [] };
    this.messages.push(this.#lastTurn);
    return this.#lastTurn;
  }
}
