// Renders seeded conversations with every .jinja file under a folder, here and in transformers, and compares the texts.
// Where the template itself refuses a conversation, ours must hold each of its messages.
// Usage: checkChatTemplates.ts [--python PATH] [--chats N] FOLDER
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import fc from "fast-check";
import type { Chat, ChatMessage } from "../packages/hub/dist/Chat.js";
import { ChatTemplate, withValues } from "../packages/hub/dist/ChatTemplate.js";

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: { python: { type: "string", default: "python3" }, chats: { type: "string", default: "300" } },
});

const odd = fc.constantFrom(..."\n \t\r\x1f\x85\xa0\ufeff\u2028\0'\"\\<&é猫😀", "word", "{{ x }}");
const text = fc.string({ unit: odd, maxLength: 5 });
const scalar = fc.oneof(
  text.map((it) => JSON.stringify(it)),
  fc.constantFrom("true", "null", "-3", "1.0", "-0.0", "1e-7", "0.00012", "2.5E16", "1e22", "1234567890123456789"),
);
const objectOf = (value: fc.Arbitrary<string>): fc.Arbitrary<string> =>
  fc
    .array(fc.tuple(fc.constantFrom("b", "2", "1", "é'", "__proto__"), value), { maxLength: 3 })
    .map((entries) => `{${entries.map(([key, it]) => `"${key}":${it}`)}}`);
const listOf = (value: fc.Arbitrary<string>): fc.Arbitrary<string> =>
  fc.array(value, { maxLength: 2 }).map((it) => `[${it}]`);
const json = objectOf(fc.oneof(scalar, listOf(scalar), objectOf(listOf(scalar))));

const content = fc.tuple(text, text).map((ends) => ends.join("said"));
const call = json.map((it) => ({ id: "c", type: "function", function: { name: "f", arguments: it } }));
const message: fc.Arbitrary<ChatMessage> = fc.oneof(
  fc.record({ role: fc.constantFrom("user", "user", "system", "tool"), content }),
  fc.record(
    {
      role: fc.constant("assistant"),
      content: fc.oneof(
        content,
        content.map((it) => `<think>\n thought \n</think>\n ${it}`),
      ),
      reasoning_content: text,
      tool_calls: fc.array(call, { minLength: 1, maxLength: 2 }),
    },
    { requiredKeys: ["role", "content"] },
  ),
);
const tool = json.map((it) => `{"type":"function","function":{"name":"f","parameters":{"properties":${it}}}}`);
const switches = { enable_thinking: fc.boolean(), preserve_thinking: fc.boolean() };
const chat: fc.Arbitrary<Chat> = fc.record(
  {
    messages: fc.array(message, { minLength: 1, maxLength: 6 }),
    tools: fc.array(tool, { minLength: 1, maxLength: 2 }),
    variables: fc.record(switches, { requiredKeys: [] }),
    ending: fc.constantFrom("newTurn", "newTurn", "afterLast", "insideLast"),
  },
  { requiredKeys: ["messages", "variables", "ending"] },
);
const chats = fc.sample(chat, { seed: 1, numRuns: Number(flags.chats) });

const files = readdirSync(positionals[0], { recursive: true, encoding: "utf8" }).filter((it) => it.endsWith(".jinja"));
if (files.length === 0) throw new Error(`There is no .jinja file under ${positionals[0]}.`);
const sources = files.sort().map((file) => readFileSync(join(positionals[0], file), "utf8"));
const expected: (string | null)[] = JSON.parse(
  execFileSync(flags.python, [join(import.meta.dirname, "oracle/render_chats.py")], {
    input: JSON.stringify(sources.flatMap((template) => chats.map((it) => ({ template, chat: it })))),
    encoding: "utf8",
    maxBuffer: 2 ** 30,
  }),
);

for (const [n, file] of files.entries()) {
  const template = new ChatTemplate(sources[n], {});
  const counts = { equal: 0, fitted: 0, wrong: 0 };
  for (const [i, it] of chats.entries()) {
    const want = expected[n * chats.length + i];
    const got = template.render(withValues(it));
    const isRight = want === null ? got.split("said").length > it.messages.length : got === want;
    if (isRight) counts[want === null ? "fitted" : "equal"]++;
    else if (counts.wrong++ === 0) console.log(JSON.stringify({ chat: it, got, want }, null, 2));
  }
  console.log(`${file}: ${counts.equal} equal, ${counts.fitted} refused there and whole here, ${counts.wrong} wrong`);
  if (counts.wrong > 0) process.exitCode = 1;
}
