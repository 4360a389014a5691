// The chats of tools/oracle/make_vision_cases.py, and what transformers makes of them.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { loadTensors } from "@warpfuse/core";
import type { ContentPart, GenerateRequest, LanguageModel, Message, Reply } from "../dist/index.js";

const FIXTURES = new URL("fixtures/vision/", import.meta.url);
const VOCABULARY = 448;

/** Of a log probability, as a root mean square. The logits have a deviation of 1, and those of text are within 3%. */
export const TOLERANCE = 0.04;

export const TEMPLATE = readFileSync(new URL("chat_template.jinja", FIXTURES), "utf8");
export const pictureFile = (name: string): Buffer => readFileSync(new URL(`${name}.png`, FIXTURES));
export const dataUrl = (bytes: Buffer): string => `data:image/png;base64,${bytes.toString("base64")}`;
export const picturePart = (url: string | Uint8Array): ContentPart => ({ type: "image_url", image_url: { url } });

export function asking(pictures: readonly string[], text: string): Message {
  return { role: "user", content: [...pictures.map((it) => picturePart(pictureFile(it))), { type: "text", text }] };
}

export async function visionCase(name: string) {
  const { tensors, metadata } = await loadTensors(new URL(`${name}.safetensors`, FIXTURES), { device: "cpu" });
  const rows = await Promise.all(Object.entries(tensors).map(async ([key, it]) => [key, await it.toArray()]));
  return { ...JSON.parse(metadata.case), logprobs: Object.fromEntries(rows) };
}

type VisionCase = Awaited<ReturnType<typeof visionCase>>;

/** A forced reply repeats one token, so its drafts are accepted. */
export function requestFor({ chats, forcedToken }: VisionCase, chat: string, kind = "greedy"): GenerateRequest {
  const { pictures, question, reply } = chats[chat];
  const forcing = kind === "forced" && { logitBias: { [forcedToken]: 100 }, maxTokens: 2 * reply.length };
  const messages = [asking(pictures, question)];
  return { messages, temperature: 0, ignoreEos: true, logprobs: 20, maxTokens: reply.length, ...forcing };
}

/** Over the likeliest tokens at each place of a reply. */
export function logprobError({ logprobs = [] }: Reply, want: ArrayLike<number>): number {
  const errors = logprobs.flatMap(({ top }, row) =>
    top.map(({ id, logprob }) => logprob - want[row * VOCABULARY + id]),
  );
  return Math.hypot(...errors) / Math.sqrt(errors.length);
}

export async function expectChat(
  model: LanguageModel,
  seen: VisionCase,
  chat: string,
  kind = "greedy",
): Promise<Reply> {
  const reply = await model.generate(requestFor(seen, chat, kind));
  const error = logprobError(reply, seen.logprobs[`${chat}.${kind}`]);
  assert.equal(reply.usage.promptTokens, seen.chats[chat].promptTokens);
  assert(error < TOLERANCE, `the log probabilities of ${chat}.${kind} are ${error} off`);
  if (kind === "greedy") assert.deepEqual(reply.ids, seen.chats[chat].reply);
  return reply;
}
