// Puts load on a server through /v1/completions, and times it as its clients see it.
import { createHash, randomInt } from "node:crypto";
import { WarpfuseError } from "@warpfuse/core";
import { createParser } from "eventsource-parser";
import { endlessSchema } from "./endlessSchema.ts";

export interface Target {
  /** Without `/v1`. */
  readonly url: string;
  readonly apiKey: string | undefined;
}

export interface LoadShape {
  readonly requests: number;
  /** The requests that each of those sends, one after another. */
  readonly rounds: number;
  readonly input: number;
  readonly output: number;
  /** Whether each client holds its replies to a JSON schema. */
  readonly schema: boolean;
  /** The share by which a request's lengths may differ from those. Every run has the same lengths. Default: 0. */
  readonly spread?: number | undefined;
  /** The range of the prompts' random token ids. */
  readonly promptIds?: readonly [first: number, end: number];
  /** Fields of the request, in place of the server's defaults. */
  readonly sampling?: Readonly<Record<string, number>>;
}

/** In milliseconds. */
interface Spread {
  readonly median: number;
  readonly p99: number;
}

export interface LoadResult {
  readonly requests: number;
  readonly failures: readonly string[];
  readonly seconds: number;
  readonly tokensPerSecond: number;
  /** The steps that a reply takes in a second, after its first token. Unlike tokens, they do not depend on the drafts' luck. */
  readonly stepsPerSecond: number;
  /** 1 without drafts; each that is accepted adds one. */
  readonly tokensPerStep: number;
  readonly firstToken: Spread;
  /** The time between two chunks is shared among the second's tokens. */
  readonly betweenTokens: Spread;
  readonly betweenSteps: Spread;
}

/** Every vocabulary has these, and few have control tokens among them. */
const PROMPT_IDS = [64, 256] as const;

const failure = (message: string): WarpfuseError => new WarpfuseError("ERR_ARGUMENT", message);

async function call({ url, apiKey }: Target, path: string, body?: object): Promise<Response> {
  const headers = { "Content-Type": "application/json", ...(apiKey && { Authorization: `Bearer ${apiKey}` }) };
  const response = await fetch(`${url}${path}`, {
    method: body ? "POST" : "GET",
    headers,
    body: JSON.stringify(body),
  }).catch(({ cause, message }) => {
    throw failure(`${url} cannot be reached: ${cause?.message || cause?.code || message}`);
  });
  if (response.ok) return response;
  throw failure(`${path} answered ${response.status}: ${(await response.text()).slice(0, 300)}`);
}

export async function modelOf(target: Target): Promise<string> {
  const list = await (await call(target, "/v1/models")).json().catch(() => undefined);
  const id = (list as { data?: { id?: unknown }[] } | undefined)?.data?.[0]?.id;
  if (typeof id === "string") return id;
  throw failure(`${target.url}/v1/models lists no model`);
}

/** When each chunk with tokens came, counted from the request, and how many it had. */
async function timeReply(
  target: Target,
  model: string,
  { input, output, schema, promptIds = PROMPT_IDS, sampling }: LoadShape,
  client: number,
): Promise<[milliseconds: number, tokens: number][]> {
  const prompt = Array.from({ length: input }, () => randomInt(...promptIds));
  const stream_options = { include_usage: true, continuous_usage_stats: true };
  const start = performance.now();
  const chunks: [number, number][] = [];
  const { body } = await call(target, "/v1/completions", {
    model,
    prompt,
    ...sampling,
    max_tokens: output,
    ignore_eos: true,
    stream: true,
    stream_options,
    response_format: schema
      ? { type: "json_schema", json_schema: { name: "records", schema: endlessSchema(client, output) } }
      : undefined,
  });
  let tokens = 0;
  let written = "";
  const parser = createParser({
    onEvent({ data }) {
      const { error, usage, choices } = JSON.parse(data === "[DONE]" ? "{}" : data);
      if (error) throw failure(String(error.message));
      written += choices?.[0]?.text ?? "";
      if (!(usage?.completion_tokens > tokens)) return;
      chunks.push([performance.now() - start, usage.completion_tokens - tokens]);
      tokens = usage.completion_tokens;
    },
  });
  for await (const text of body?.pipeThrough(new TextDecoderStream()) ?? []) parser.feed(text);
  if (tokens !== output) throw failure(`a reply had ${tokens} tokens of ${output}`);
  if (schema && !/^\s*(\[|$)/.test(written)) throw failure("a reply did not obey its schema");
  return chunks;
}

/** The lengths of a run's request number `index`. */
function varied(shape: LoadShape, index: number): LoadShape {
  const { input, output, spread = 0 } = shape;
  const noise = createHash("sha256").update(`${index}`).digest();
  const about = (length: number, byte: number): number => Math.ceil(length * (1 + spread * (noise[byte] / 127.5 - 1)));
  return { ...shape, input: about(input, 0), output: about(output, 1) };
}

function spreadOf(values: number[]): Spread {
  const sorted = values.toSorted((a, b) => a - b);
  const at = (share: number): number => sorted[Math.ceil(share * sorted.length) - 1] ?? NaN;
  return { median: at(0.5), p99: at(0.99) };
}

export async function measureLoad(target: Target, model: string, shape: LoadShape): Promise<LoadResult> {
  const replies: [number, number][][] = [];
  const failures: string[] = [];
  const start = performance.now();
  async function client(index: number): Promise<void> {
    for (let round = 0; round < shape.rounds; round++) {
      await timeReply(target, model, varied(shape, index * shape.rounds + round), index).then(
        (it) => replies.push(it),
        ({ message }) => failures.push(message),
      );
    }
  }
  await Promise.all(Array.from({ length: shape.requests }, (_, i) => client(i)));
  const seconds = (performance.now() - start) / 1000;
  const steps = replies.flatMap((chunks) =>
    chunks.slice(1).map(([at, tokens], i) => ({ gap: at - chunks[i][0], tokens })),
  );
  const gaps = steps.flatMap(({ gap, tokens }) => Array<number>(tokens).fill(gap / tokens));
  return {
    requests: shape.requests,
    failures,
    seconds,
    tokensPerSecond: replies.flat().reduce((sum, [, tokens]) => sum + tokens, 0) / seconds,
    stepsPerSecond: (1000 * steps.length) / steps.reduce((sum, { gap }) => sum + gap, 0),
    tokensPerStep: gaps.length / steps.length,
    firstToken: spreadOf(replies.map(([[at]]) => at)),
    betweenTokens: spreadOf(gaps),
    betweenSteps: spreadOf(steps.map(({ gap }) => gap)),
  };
}
