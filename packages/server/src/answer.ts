// Writes a generation's answer, whole or as server-sent events.
import type { Reply } from "@warpfuse/llm";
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

/** The status waits until every prompt is accepted and a token has come, so that a refusal is a plain error. */
async function answerInEvents(events: EventWriter, { exchange, generation, headers, run }: Answering): Promise<void> {
  const outbox = new Outbox(exchange);
  const usage = (): TotalUsage => generation.usage;
  try {
    await run({
      delta(delta, index) {
        outbox.send(eventPieces(events.delta(delta, index, usage)));
        if (!outbox.isOpen && generation.isAccepted) outbox.open({ ...headers, ...EVENT_HEADERS });
      },
      end: (reply, index) => outbox.send(eventPieces(events.end(reply, index, usage))),
    });
    outbox.end(eventPieces(events.finish?.(usage()) ?? []));
  } catch (error) {
    if (!outbox.isOpen) throw error;
    outbox.end(eventPieces(events.fail(exchange.fail(error))));
  }
}

/** Settles when the model is done, maybe before all is written. It is rejected only if nothing was. */
export async function answer({ events, whole }: Translation, answering: Answering): Promise<void> {
  if (events) return answerInEvents(events, answering);
  const { exchange, generation, headers, run } = answering;
  sendWhole(whole(await run(), generation.usage), exchange, headers);
}
