import type { CallFormat } from "@warpfuse/grammar";
import type { Tokenizer } from "@warpfuse/hub";
import { TAGS, XML } from "./tags.ts";

const TOOL = { type: "function", function: { name: "f", description: "f", parameters: { properties: {} } } };
const QUESTION = { role: "user", content: "?" };
const CALL = { role: "assistant", content: "", tool_calls: [{ function: { name: "f", arguments: {} } }] };

/** How the model writes a call, which is how its template prints one. */
export function callFormatOf(tokenizer: Tokenizer, template: string | undefined): CallFormat {
  const render = (...messages: (typeof QUESTION)[]): string =>
    tokenizer.decode(tokenizer.encodeChat({ messages, tools: [TOOL], template }));
  let text: string;
  try {
    text = render(QUESTION, CALL);
  } catch {
    // A template that prints no calls still tells the model how to write them.
    text = render(QUESTION);
  }
  if (text.includes(XML.function) && text.includes(TAGS.call)) return "xml";
  return text.includes(TAGS.call) ? "hermes" : "bare";
}
