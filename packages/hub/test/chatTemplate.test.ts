import { describe, expect, test } from "vitest";
import { ChatTemplate, withValues } from "../src/ChatTemplate.ts";

const render = (source, chat) => new ChatTemplate(source, {}).render(withValues(chat));
const said = (role, content = role[0]) => ({ role, content });

// The expected texts are those of Python's Jinja, as transformers sets it up.
test.each([
  [
    "v | tojson",
    '{"b": 1e-7, "2": [1.0, 1E16, -0.0, 12345678901234567890]}',
    '{"b": 1e-07, "2": [1.0, 1e+16, -0.0, 12345678901234567890]}',
  ],
  ["v | tojson(indent=1, sort_keys=true)", '{"b": [], "B": [1]}', '{\n "B": [\n  1\n ],\n "b": []\n}'],
  ["v", '["a\\u0000\\u00a0é\\n", "\'\\"", {"a": null}]', "['a\\x00\\xa0é\\n', '\\'\"', {'a': None}]"],
  ["v ~ (v or none)", "false", "FalseNone"],
  ["v | trim", '"\\ufeffa\\u001f\\u0085"', "\ufeffa"],
  ["v.lstrip('\\n')", '"\\n  a "', "  a "],
  ["v | join(' ')", "[true, null, 2.0]", "True None 2.0"],
  ["v is iterable", "{}", "True"],
])("{{ %s }} of %s prints as in Python", (expression, json, expected) => {
  expect(render(`{% set v = tools[0] %}{{ ${expression} }}`, { messages: [], tools: [json] })).toBe(expected);
});

describe("a conversation is fitted to its template", () => {
  const printing = (check = "") =>
    `{% for m in messages %}${check}{{ m.role }}:{{ m.content }}{{ m.tool_calls | length or '' }} {% endfor %}`;
  const refusing = (condition) => printing(`{% if ${condition} %}{{ raise_exception('No.') }}{% endif %}`);
  const instructed = ["system", "system", "user", "assistant", "system", "user"].map((it) => said(it));
  const calls = ["1", "2"].map((id) => ({ id, function: { name: "f", arguments: {} } }));
  const results = ["2", "1"].map((id) => ({ ...said("tool", id), tool_call_id: id }));
  const merged = "system:s\n\ns user:u assistant:a user:s user:u ";
  test.each([
    [printing(), instructed, "system:s system:s user:u assistant:a system:s user:u "],
    [refusing("m.role == 'system' and not loop.first"), instructed, merged],
    [
      printing().replace("messages", "messages[:1] + messages[1:] | rejectattr('role', 'eq', 'system') | list"),
      instructed,
      merged,
    ],
    [refusing("(m.role == 'user') != (loop.index0 is even)"), instructed, "user:s\n\ns\n\nu assistant:a user:s\n\nu "],
    [refusing("loop.last and m.role == 'system'"), [said("system")], "system:s user: "],
    [
      refusing("m.tool_calls | length > 1"),
      [said("user"), { ...said("assistant"), tool_calls: calls }, ...results],
      "user:u assistant:a1 tool:1 assistant:1 tool:2 ",
    ],
  ])("%s", (source, messages, expected) => {
    expect(render(source, { messages })).toBe(expected);
  });
});
