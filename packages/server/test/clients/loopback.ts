// The toy model on loopback, for client libraries with their default settings. Import a library only after this file.
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { loadModel } from "@warpfuse/llm";
import { afterAll, afterEach, expect, vi } from "vitest";
import { z } from "zod";
import { serve } from "../../dist/index.js";
import { QWEN_CHAT } from "../servers.ts";

export const MODEL = "toy";
const model = await loadModel(QWEN_CHAT, { device: "cpu", maxContext: 512 });
// No client sends a seed by default.
const streamSeveral = model.streamSeveral.bind(model);
model.streamSeveral = (request, count) => streamSeveral({ ...request, seed: 1 }, count);
const server = await serve(model, { name: MODEL, port: 0, apiKey: "sesame" });
afterAll(async () => {
  await server.close();
  model.dispose();
});

for (const name of Object.keys(process.env).filter((it) =>
  /^(OPENAI|ANTHROPIC|LANG(CHAIN|SMITH)|AI_GATEWAY)_/.test(it),
))
  delete process.env[name];
Object.assign(process.env, {
  OPENAI_BASE_URL: `${server.url}/v1`,
  OPENAI_API_KEY: "sesame",
  OPENAI_AGENTS_DISABLE_TRACING: "1",
  ANTHROPIC_BASE_URL: server.url,
  ANTHROPIC_API_KEY: "sesame",
  LANGSMITH_TRACING: "false",
});

/** Each answer's path and text. */
const answers = [];
const strays = [];
const plainFetch = fetch;
vi.stubGlobal("fetch", async (input, options) => {
  const url = new URL(input.url ?? input);
  if (url.origin !== server.url) throw new Error(`${strays[strays.push(url.origin) - 1]} is not the test's server`);
  const response = await plainFetch(input, options);
  if (response.ok && options?.method?.toUpperCase() === "POST")
    answers.push([url.pathname, await response.clone().text()]);
  return response;
});
afterEach(() => expect(strays).toEqual([]));

// What the toy was trained on.
export const QUESTION = "Weather in Tokyo for 7 days?";
export const ANSWER = "21 degrees in Tokyo.";
export const FORECAST = z.object({ city: z.string(), days: z.int() });
export const ASKED = { city: "Tokyo", days: 7 };
export const [FIRST_TURN, SECOND_TURN, RECALLED] = ["Remember star.", "What was it?", "It was star."];

/** It has never written JSON, so only the constraint can make its answer obey this. */
export const VERDICT = z.object({ city: z.enum(["Oslo", "Rome"]), days: z.int().min(1).max(9), isWarm: z.boolean() });
export const FOR_VERDICT = "Repeat: Oslo Rome tea";

const TYPES = {
  "/v1/chat/completions": ["OpenAI.ChatCompletion", "OpenAI.ChatCompletionChunk"],
  "/v1/responses": ["OpenAI.Responses.Response", "OpenAI.Responses.ResponseStreamEvent"],
  "/v1/messages": ["Anthropic.Message", "Anthropic.RawMessageStreamEvent"],
  "/v1/messages/count_tokens": ["Anthropic.MessageTokensCount"],
};

function typedValues([path, text]) {
  const [whole, event] = TYPES[path];
  if (text.startsWith("{")) return [[whole, text]];
  return [...text.matchAll(/^data: (\{.*)$/gm)].map(([, json]) => [event, json]);
}

/** Has TypeScript check every answer so far against the types of the protocol's own client. */
export function expectAnswersTyped() {
  // The first is wrong, to show that the check can fail.
  const values = [["Anthropic.MessageTokensCount", "{}"], ...answers.flatMap(typedValues)];
  const lines = values.map(([type, json]) => {
    // `output_text` is the client's own addition, and TypeScript refuses a delta that has only ours.
    const value = json
      .replace('"object":"response",', '$&"output_text":"",')
      .replace('{"reasoning_content"', '{"refusal":null,"reasoning_content"');
    return `(<Value extends ${type}>(it: Value) => it)(${value});`;
  });
  const imports = 'import type OpenAI from "openai"; import type Anthropic from "@anthropic-ai/sdk";';
  const reports = join(import.meta.dirname, "../../.reports");
  mkdirSync(reports, { recursive: true });
  const folder = mkdtempSync(join(reports, "types-"));
  try {
    const compilerOptions = { strict: true, noEmit: true, skipLibCheck: true, module: "nodenext", types: [] };
    writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions }));
    writeFileSync(join(folder, "answers.ts"), imports + lines.join("\n"));
    const { stdout } = spawnSync("tsc", ["--pretty", "false"], { cwd: folder, encoding: "utf8" });
    expect(lines.length).toBeGreaterThan(1);
    expect(stdout.trim().split(/\n(?=\S)/)).toEqual([expect.stringMatching(/^answers\.ts\(1,.*input_tokens/s)]);
  } finally {
    rmSync(folder, { recursive: true });
  }
}
