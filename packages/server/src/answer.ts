// Writes a generation's answer, whole or as server-sent events.
import type { Reply } from "@warpfuse/llm";
import type { ApiError } from "./ApiError.ts";
import type { Exchange } from "./Exchange.ts";
import type { Generation, Listener } from "./Generation.ts";
import { jsonPieces } from "./jsonPieces.ts";
import { Outbox } from "./Outbox.ts";
import type { EventWriter, ServerEvent, TotalUsage, Translation } from "./protocol/Protocol.ts";

/** The last two keep caches and nginx from holding events back. */
const EVENT_HEADERS = { "Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no" };

export interface Answering {
  readonly exchange: Exchange;
  readonly generation: Generation;
  /** Those that earlier handlers have set. */
  readonly headers: Readonly<Record<string, string>>;
  run(listener?: Listener): Promise<Reply[]>;
}

function* eventPieces(events: readonly ServerEvent[]): Generator<string> {
  for (const { name, data } of events) {
    yield name ? `event: ${name}\ndata: ` : "data: ";
    yield* typeof data === "string" ? [data] : jsonPieces(data);
    yield "\n\n";
  }
}

export function sendWhole(value: object, exchange: Exchange, headers: Answering["headers"]): void {
  const outbox = new Outbox(exchange);
  outbox.end(jsonPieces(value));
  outbox.open({ ...headers, "Content-Type": "application/json" });
}

export interface EventStream {
  send(events: readonly ServerEvent[]): void;
  /** Sends the status, unless that is done. Until then a failure is a plain error. */
  open(): void;
}

interface Streaming extends Pick<Answering, "exchange" | "headers"> {
  /** As an `Outbox`'s. */
  readonly isPaced?: boolean;
  /** The events for a failure after the status was sent. */
  fail(error: ApiError): ServerEvent[];
}

/** `write` gives the last events. */
export async function sendEvents(
  { exchange, headers, isPaced, fail }: Streaming,
  write: (stream: EventStream) => Promise<ServerEvent[]>,
): Promise<void> {
  const outbox = new Outbox(exchange, isPaced);
  try {
    const last = await write({
      send: (events) => outbox.send(eventPieces(events)),
      open() {
        if (!outbox.isOpen) outbox.open({ ...headers, ...EVENT_HEADERS });
      },
    });
    outbox.end(eventPieces(last));
  } catch (error) {
    if (!outbox.isOpen) throw error;
    outbox.end(eventPieces(fail(exchange.fail(error))));
  }
}

/** The status waits until every prompt is accepted and a token has come, so that a refusal is a plain error. */
function answerInEvents(events: EventWriter, { exchange, generation, headers, run }: Answering): Promise<void> {
  const usage = (): TotalUsage => generation.usage;
  let isAccepted = false;
  return sendEvents({ exchange, headers, fail: (error) => events.fail(error) }, async (stream) => {
    await run({
      delta(delta, index) {
        stream.send(events.delta(delta, index, usage));
        isAccepted ||= generation.isAccepted;
        if (isAccepted) stream.open();
      },
      end: (reply, index) => stream.send(events.end(reply, index, usage)),
    });
    return events.finish?.(usage()) ?? [];
  });
}

/** Settles when the model is done, maybe before all is written. It is rejected only if nothing was. */
export async function answer({ events, whole }: Translation, answering: Answering): Promise<void> {
  if (events) return answerInEvents(events, answering);
  const { exchange, generation, headers, run } = answering;
  sendWhole(whole(await run(), generation.usage), exchange, headers);
}
