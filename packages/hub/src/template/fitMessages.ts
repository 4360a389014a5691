// OpenAI's protocol allows conversations that some templates refuse, or print only in part. Each kind is rewritten
// into the nearest that such a template takes. A template that takes it gets it unchanged.
import type { ChatMessage } from "../Chat.ts";
import { concatContent } from "./concatContent.ts";

type Messages = readonly ChatMessage[];
type Content = ChatMessage["content"];

interface Repair {
  /** A conversation of this kind, which is tried on the template. All its `MARK`s must be printed. */
  readonly probe: Messages;
  /** Changes nothing in a conversation of another kind. */
  apply(messages: Messages): Messages;
}

const MARK = "probed-text";
const said = (role: string): ChatMessage => ({ role, content: MARK });
const CALL = { id: "123456789", type: "function", function: { name: "f", arguments: {} } };
const RESULT = { ...said("tool"), tool_call_id: CALL.id };

const joined = (a: Content = "", b: Content = ""): Content => concatContent(a, a && b ? "\n\n" : "", b);

function mergeNeighbours(messages: Messages, role: string): Messages {
  const merged: ChatMessage[] = [];
  for (const message of messages) {
    const last = merged.at(-1);
    if (last?.role !== role || message.role !== role || last.tool_calls) merged.push(message);
    else merged[merged.length - 1] = { ...last, ...message, content: joined(last.content, message.content) };
  }
  return merged;
}

/** In place, so that the prompt up to there stays what the prefix cache has. */
function systemAsUser(messages: Messages, from: number): Messages {
  return messages.map((it, i) => (it.role === "system" && i >= from ? { ...it, role: "user" } : it));
}

function withEmptyQuestion(messages: Messages): Messages {
  const first = messages.findIndex((it) => it.role !== "system");
  return messages.toSpliced(first < 0 ? messages.length : first, 0, { role: "user", content: "" });
}

/** Each call gets a turn of its own, which its result follows. */
function oneCallATurn(messages: Messages): Messages {
  const turns: ChatMessage[] = [];
  for (let i = 0; i < messages.length; ) {
    const message = messages[i++];
    const results: ChatMessage[] = [];
    while (message.tool_calls && messages[i]?.role === "tool") results.push(messages[i++]);
    if (!message.tool_calls?.length) turns.push(message);
    for (const [n, call] of (message.tool_calls ?? []).entries()) {
      const own = results.findIndex((it) => it.tool_call_id === call.id);
      turns.push({ ...(n === 0 ? message : { role: message.role, content: "" }), tool_calls: [call] });
      turns.push(...results.splice(Math.max(own, 0), 1));
    }
    turns.push(...results);
  }
  return turns;
}

const REPAIRS: readonly Repair[] = [
  { probe: ["system", "system", "user"].map(said), apply: (all) => mergeNeighbours(all, "system") },
  { probe: ["system", "user"].map(said), apply: (all) => systemAsUser(all, 0) },
  { probe: ["user", "assistant", "system", "user"].map(said), apply: (all) => systemAsUser(all, 1) },
  { probe: [said("system")], apply: (all) => (all.some((it) => it.role === "user") ? all : withEmptyQuestion(all)) },
  {
    probe: ["assistant", "user"].map(said),
    apply: (all) => (all.find((it) => it.role !== "system")?.role === "assistant" ? withEmptyQuestion(all) : all),
  },
  { probe: ["user", "user"].map(said), apply: (all) => mergeNeighbours(all, "user") },
  { probe: ["user", "assistant", "assistant", "user"].map(said), apply: (all) => mergeNeighbours(all, "assistant") },
  {
    probe: [said("user"), { role: "assistant", content: "", tool_calls: [CALL, CALL] }, RESULT, RESULT],
    apply: oneCallATurn,
  },
];

/** Finds what `render` cannot take, and gives the function that rewrites a conversation to avoid it. */
export function messageFitter(render: (messages: Messages) => string): (messages: Messages) => Messages {
  function takes(probe: Messages): boolean {
    try {
      return render(probe).split(MARK).length > probe.filter((it) => it.content === MARK).length;
    } catch {
      return false;
    }
  }
  const needed = takes([said("user")]) ? REPAIRS.filter(({ probe }) => !takes(probe)) : [];
  return (messages) => needed.reduce((all, { apply }) => apply(all), messages);
}
