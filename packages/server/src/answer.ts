// Runs a call, and writes its answer whole or as server-sent events.
import { randomUUID } from "node:crypto";
import type { LanguageModel } from "@warpfuse/llm";
import type { Context } from "hono";
import type { ApiError } from "./ApiError.ts";
import type { Generation } from "./Generation.ts";
import type { Call, Route } from "./protocol/Call.ts";

/** Replies do not wait for their reader. One that falls this far behind is dropped. */
const MOST_UNREAD_BYTES = 16 * 2 ** 20;

/** These keep caches, nginx and our own adapter from holding events back. HTTP/1.0 has no chunks. */
function eventHeaders({ env }: Context): Record<string, string> {
  const headers = { "Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no" };
  return env.incoming.httpVersion === "1.0" ? headers : { ...headers, "Transfer-Encoding": "chunked" };
}

export interface Exchange {
  readonly model: LanguageModel;
  readonly name: string;
  readonly route: Route;
  readonly call: Call;
  readonly generation: Generation;
  /** Called once the model has no more to do for it. */
  onDone(): void;
  /** Notes a failure that came after the status was sent. */
  onLateError(error: unknown): ApiError;
  hangUp(): void;
}

function usageOf({ usage: { promptTokens, cachedTokens, completionTokens, reasoningTokens } }: Generation): object {
  return {
    ...{
      prompt_tokens: promptTokens,
      completion_tokens: completionTokens,
      total_tokens: promptTokens + completionTokens,
    },
    prompt_tokens_details: { cached_tokens: cachedTokens },
    completion_tokens_details: { reasoning_tokens: reasoningTokens },
  };
}

function headOf({ route, name }: Exchange, object: string): object {
  const id = `${route.idPrefix}-${randomUUID().replaceAll("-", "")}`;
  return { id, object, created: Math.floor(Date.now() / 1000), model: name };
}

export async function answerWhole(c: Context, exchange: Exchange): Promise<Response> {
  const { model, route, call, generation, onDone } = exchange;
  const replies = await generation.run(model, call).finally(onDone);
  return c.json({
    ...headOf(exchange, route.objects.whole),
    choices: replies.map(call.choice),
    usage: usageOf(generation),
  });
}

/** The status waits until every prompt is accepted and a token has come, so that a refusal is a plain error. */
export function answerInEvents(c: Context, exchange: Exchange): Promise<Response> {
  const { model, route, call, generation, onDone } = exchange;
  const [head, choices] = [
    headOf(exchange, route.objects.chunk),
    Array.from({ length: call.requests.length * call.n }, (_, i) => call.choiceStream(i)),
  ];
  const { usage } = call.stream ?? {};
  let events: ReadableStreamDefaultController<Uint8Array> | undefined;
  const body = new ReadableStream<Uint8Array>(
    {
      start: (controller) => {
        events = controller;
      },
      cancel: () => {
        events = undefined;
      },
    },
    new ByteLengthQueuingStrategy({ highWaterMark: MOST_UNREAD_BYTES }),
  );
  function send(...values: unknown[]): void {
    if ((events?.desiredSize ?? 0) < 0) exchange.hangUp();
    const lines = values.map((it) => `data: ${typeof it === "string" ? it : JSON.stringify(it)}\n\n`);
    events?.enqueue(Buffer.from(lines.join("")));
  }
  const usageNow = (): object => (usage === "none" ? {} : { usage: usage === "all" ? usageOf(generation) : null });
  const sendChoices = (all: object[]): void => send(...all.map((it) => ({ ...head, choices: [it], ...usageNow() })));

  return new Promise((resolve, reject) => {
    let response: Response | undefined;
    const running = generation.run(model, call, {
      delta(delta, index) {
        sendChoices(choices[index].delta(delta));
        if (response || !generation.isAccepted) return;
        response = c.body(body, 200, eventHeaders(c));
        resolve(response);
      },
      end: (reply, index) => sendChoices(choices[index].end(reply)),
    });
    running
      .then(
        () => send(...(usage === "none" ? [] : [{ ...head, choices: [], usage: usageOf(generation) }]), "[DONE]"),
        (error) => (response ? send(exchange.onLateError(error).body) : reject(error)),
      )
      .finally(() => {
        events?.close();
        events = undefined;
        onDone();
      });
  });
}
