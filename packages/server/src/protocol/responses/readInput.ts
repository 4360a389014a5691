// A response's input: its own items, and those that it names in the store.
import { isRecord, parseWith, show } from "@warpfuse/core/kit";
import type { Message } from "@warpfuse/llm";
import { z } from "zod";
import { ApiError } from "../../ApiError.ts";
import { Conversation, type Piece } from "../Conversation.ts";
import { unsupported } from "../fields.ts";
import type { Setting } from "../Protocol.ts";
import { unpackReasoning } from "../packedReasoning.ts";
import { byType, partsOrText, TEXT_AND_PICTURES } from "../shapes.ts";
import { responseIdOf } from "./ids.ts";
import type { StoredParts } from "./ResponseStore.ts";

// The keys that are left out here, such as an item's status, are annotations.
const part = byType(
  [
    z.object({ type: z.literal("input_text"), text: z.string() }),
    z.object({ type: z.literal("output_text"), text: z.string() }),
    z.object({ type: z.literal("text"), text: z.string() }),
    z.object({ type: z.literal("refusal"), refusal: z.string() }),
    z.object({
      type: z.literal("input_image"),
      file_id: z.null("the server keeps no files; send image_url").optional(),
      image_url: z.string(),
      detail: z.enum(["auto", "low", "high", "original"]).nullish(),
    }),
  ],
  TEXT_AND_PICTURES,
);
const content = partsOrText(part, "input_text");
const texts = z.array(z.object({ text: z.string() })).nullish();

/** A chat's message carries these itself, and people send such histories here. */
const OF_CHATS = {
  tool_calls: unsupported("each call is a function_call item", []).nullish(),
  function_call: unsupported("each call is a function_call item").nullish(),
  reasoning_content: unsupported("reasoning is an item of its own", "").nullish(),
};

const role = z.enum(["system", "developer", "user", "assistant"]);

/** All its keys are optional, so a misspelt one would pass for no reasoning. */
const reasoning = z
  .looseObject({
    type: z.literal("reasoning"),
    id: z.string().nullish(),
    content: texts,
    summary: texts,
    encrypted_content: z.string().nullish(),
  })
  .refine(
    ({ type, id, status, encrypted_content, content, summary, ...others }) =>
      content || summary || Object.values(others).every((it) => it === null),
    'expected its text in "content" or "summary"',
  );

const KINDS = [
  z.object({ type: z.literal("message"), role, ...OF_CHATS, content }),
  reasoning,
  z.object({
    type: z.literal("function_call"),
    call_id: z.string().nullish(),
    name: z.string(),
    arguments: z.string(),
  }),
  z.object({ type: z.literal("function_call_output"), call_id: z.string().nullish(), output: content }),
  z.object({ type: z.literal("item_reference"), id: z.string() }),
] as const;

/** Messages and references may leave their type out. */
function withType(item: unknown): unknown {
  if (!isRecord(item) || item.type != null) return item;
  return { ...item, type: "id" in item && !("role" in item) ? "item_reference" : "message" };
}

const ITEMS = z.preprocess(
  (it) => (typeof it === "string" ? [{ role: "user", content: it }] : it),
  z.array(
    z.preprocess(withType, byType(KINDS, "the items are messages, reasoning, function calls and their outputs")),
    "expected a string, or an array of items",
  ),
);

type Item = z.output<(typeof KINDS)[number]>;

function pieceOf(it: z.output<typeof part>): Piece {
  if (it.type === "input_image") return { url: it.image_url, detail: it.detail };
  return it.type === "refusal" ? it.refusal : it.text;
}

function reasoningOf({ content, encrypted_content, summary }: Extract<Item, { type: "reasoning" }>): string {
  const joined = (parts: z.output<typeof texts>): string => (parts ?? []).map((it) => it.text).join("\n\n");
  return joined(content) || unpackReasoning(encrypted_content) || joined(summary);
}

function notKept(status: 400 | 404, param: string, id: string, code: string): ApiError {
  const why = "it was not stored under this key, or has been forgotten; send the items themselves";
  return new ApiError(status, `${param} names ${show(id)}, which is not found: ${why}`, { param, code });
}

/** Reads from the store. Its items went out in the form in which items come in. */
class Recall {
  readonly #setting: Setting;
  readonly #outputs = new Map<string, StoredParts["output"] | undefined>();

  constructor(setting: Setting) {
    this.#setting = setting;
  }

  item(id: string): Item | undefined {
    const { store, countAsBody } = this.#setting;
    const responseId = responseIdOf(id);
    if (!this.#outputs.has(responseId)) this.#outputs.set(responseId, store.read(responseId, "output", countAsBody));
    const found = this.#outputs.get(responseId)?.find((it) => it.id === id);
    if (found) countAsBody(JSON.stringify(found).length);
    return found as Item | undefined;
  }

  /** The items of a response, and of all that it went on from. */
  history(last: string | undefined): Item[] {
    const { store, countAsBody } = this.#setting;
    const turns: unknown[][] = [];
    for (let id = last; id !== undefined; ) {
      const input = store.read(id, "input", countAsBody);
      const output = store.read(id, "output", countAsBody);
      if (!input || !output) throw notKept(400, "previous_response_id", id, "previous_response_not_found");
      turns.push([...input.items, ...output]);
      id = input.previous;
    }
    return turns.reverse().flat() as Item[];
  }
}

function resolve(item: Item, index: number, recall: Recall): Item {
  // Several clients send reasoning back as little more than its id.
  if (item.type === "reasoning" && item.id && !reasoningOf(item)) return recall.item(item.id) ?? item;
  if (item.type !== "item_reference") return item;
  const found = recall.item(item.id);
  if (found) return found;
  throw notKept(404, `input[${index}].id`, item.id, "item_not_found");
}

interface Given {
  readonly input?: unknown;
  readonly instructions?: string;
  readonly previous_response_id?: string;
}

/** Gives the whole conversation, and the request's own items. */
export function readInput(given: Given, setting: Setting): { messages: Message[]; items: Item[] } {
  const { instructions, previous_response_id: previous, input = previous && [] } = given;
  const recall = new Recall(setting);
  const items = parseWith(ITEMS, input, "request.input").map((it, i) => resolve(it, i, recall));
  const conversation = new Conversation();
  if (instructions) conversation.say("system", [instructions]);
  for (const item of [...recall.history(previous), ...items]) {
    if (item.type === "message") conversation.say(item.role, item.content.map(pieceOf));
    if (item.type === "reasoning") conversation.reasoning(reasoningOf(item));
    if (item.type === "function_call") conversation.call(item.call_id ?? undefined, item.name, item.arguments);
    if (item.type === "function_call_output") conversation.result(item.call_id ?? undefined, item.output.map(pieceOf));
  }
  return { messages: conversation.messages, items };
}
