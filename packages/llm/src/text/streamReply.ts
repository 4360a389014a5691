import { Readable } from "node:stream";
import type { Delta, Reply, ReplyStream, Usage } from "./Reply.ts";

/** What the writer of a reply is given. */
export interface ReplyOutlet {
  /** Aborted when the reader leaves. */
  readonly signal: AbortSignal;
  /** Has the usage, once there is any. */
  counter?: { readonly usage: Usage };
  send(delta: Delta): void;
}

/**
 * A stream over `write`, which starts when the stream or its reply is first read. It does not wait for the reader, so
 * one that reads slowly, or never, holds up nothing. `signal` drops the deltas that are still unread.
 */
export function streamReply<Value>(
  write: (outlet: ReplyOutlet) => Promise<Reply<Value>>,
  signal: unknown,
): ReplyStream<Value> {
  const leaving = new AbortController();
  const unread = new Readable({ objectMode: true, read() {} });
  const outlet: ReplyOutlet = { signal: leaving.signal, send: (delta) => void unread.push(delta) };
  const leave = (): void => leaving.abort(new DOMException("The stream was left before its end.", "AbortError"));
  const end = (): void => void unread.push(null);
  let writing: Promise<Reply<Value>> | undefined;

  function reply(): Promise<Reply<Value>> {
    if (writing) return writing;
    writing = write(outlet);
    // This also handles a failure: the loop throws it, and its reader need not look at `reply`.
    writing.then(end, end);
    return writing;
  }

  async function* read(): AsyncGenerator<Delta, Reply<Value>, undefined> {
    const whole = reply();
    try {
      for await (const delta of unread) {
        if (signal instanceof AbortSignal) signal.throwIfAborted();
        yield delta;
      }
      return await whole;
    } finally {
      leave();
    }
  }

  const deltas = read();
  const close = deltas.return.bind(deltas);
  return Object.defineProperties(deltas, {
    reply: { get: reply },
    usage: { get: () => outlet.counter?.usage },
    // A generator that has not begun, or waits for a delta, would not reach its `finally`.
    return: {
      value(value: Reply<Value>) {
        leave();
        return close(value);
      },
    },
  }) as ReplyStream<Value>;
}
