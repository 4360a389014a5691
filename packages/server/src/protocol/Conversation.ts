import type { Message, MessageToolCall } from "@warpfuse/llm";

interface Turn {
  readonly role: "assistant";
  content: string;
  reasoning_content?: string;
  readonly tool_calls: MessageToolCall[];
}

/** Gathers a protocol's items or blocks into the model's messages. The assistant's adjacent ones are one turn. */
export class Conversation {
  readonly messages: Message[] = [];
  #lastTurn: Turn | undefined;

  text(role: "system" | "developer" | "user" | "assistant", content: string): void {
    if (role === "assistant") this.#turn().content += content;
    else this.messages.push({ role, content });
  }

  reasoning(text: string): void {
    if (text === "") return;
    const turn = this.#turn();
    turn.reasoning_content = (turn.reasoning_content ?? "") + text;
  }

  call(id: string | undefined, name: string, json: string): void {
    this.#turn().tool_calls.push({ id, type: "function", function: { name, arguments: json } });
  }

  result(id: string | undefined, content: string): void {
    this.messages.push({ role: "tool", tool_call_id: id, content });
  }

  #turn(): Turn {
    if (this.#lastTurn && this.#lastTurn === this.messages.at(-1)) return this.#lastTurn;
    this.#lastTurn = { role: "assistant", content: "", tool_calls: [] };
    this.messages.push(this.#lastTurn);
    return this.#lastTurn;
  }
}
