import { on } from "node:events";
import { keepJsonSources, parseJson } from "@warpfuse/core/kit";
import { ApiError } from "./ApiError.ts";
import { PIECE_BYTES } from "./ByteBudget.ts";
import type { Exchange } from "./Exchange.ts";
import { nextTurn } from "./nextTurn.ts";

export interface Body {
  readonly bytes: Uint8Array;
  readonly value: unknown;
}

const MOST_NESTING = 64;
const MOST_PARTS = 100_000;

/** The objects under these go into prompts, where they keep the digits and the order of keys that JavaScript loses. */
const PRINTED_KEYS = ["parameters", "input_schema", "arguments", "input"];

/** A body up to this size is parsed in under a millisecond. */
const SMALL_BYTES = 64 * 2 ** 10;

const [QUOTE, BACKSLASH, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\[]{}');

/** Refuses JSON as it arrives, if parsing it would take long. Strings, arrays and objects cost time; numbers hardly do. */
class ShapeGuard {
  #parts = 0;
  #depth = 0;
  #isInString = false;
  #isEscaped = false;

  check(bytes: Uint8Array): void {
    for (let i = 0; i < bytes.length; i++) {
      const byte = bytes[i];
      if (this.#isInString) {
        this.#isInString = this.#isEscaped || byte !== QUOTE;
        this.#isEscaped = !this.#isEscaped && byte === BACKSLASH;
      } else if (byte === QUOTE) {
        this.#isInString = true;
        this.#parts++;
      } else if (byte === OPEN_ARRAY || byte === OPEN_OBJECT) {
        this.#parts++;
        if (++this.#depth > MOST_NESTING) throw new ApiError(400, `the body is nested over ${MOST_NESTING} deep`);
      } else if (byte === CLOSE_ARRAY || byte === CLOSE_OBJECT) this.#depth--;
    }
    if (this.#parts > MOST_PARTS) throw new ApiError(413, `the body has over ${MOST_PARTS} keys and values`);
  }
}

/** A body's bytes, each piece of which `guard` sees as it arrives. */
export async function receive(
  { incoming, account, signal }: Exchange,
  mostBytes: number,
  guard?: ShapeGuard,
): Promise<Buffer[]> {
  if ((incoming.headers["content-encoding"] ?? "identity") !== "identity")
    throw new ApiError(415, "the body must not be compressed");
  function expectWithinLimit(bytes: number): void {
    if (bytes > mostBytes) throw new ApiError(413, `the body is above the limit of ${mostBytes} bytes`);
  }
  expectWithinLimit(Number(incoming.headers["content-length"] ?? 0));
  const pieces: Buffer[] = [];
  let length = 0;
  account.setWaiting(true);
  try {
    // Leaving a loop over the stream itself would close the connection, and the refusal could not be sent.
    for await (const [piece] of on(incoming, "data", { signal, close: ["end"] })) {
      length += piece.length;
      expectWithinLimit(length);
      guard?.check(piece);
      pieces.push(piece);
      account.add(piece.length + PIECE_BYTES);
    }
  } catch (error) {
    throw signal.reason ?? error;
  }
  account.setWaiting(false);
  return pieces;
}

/** Gives the function that counts what a body only names, such as stored items, as if it had been sent. */
export function bodyCounter({ account }: Exchange, body: Body, mostBytes: number): (bytes: number) => void {
  let length = body.bytes.length;
  return (bytes) => {
    length += bytes;
    if (length > mostBytes)
      throw new ApiError(413, `the body and the items that it names are above the limit of ${mostBytes} bytes`);
    account.add(bytes);
  };
}

/** A request's JSON. Its bytes count against the budget until the answer is sent, since the parsed body lives as long. */
export async function readBody(exchange: Exchange, mostBytes: number): Promise<Body> {
  const pieces = await receive(exchange, mostBytes, new ShapeGuard());
  const isLarge = pieces.reduce((sum, it) => sum + it.length, 0) > SMALL_BYTES;
  if (isLarge) await nextTurn();
  exchange.signal.throwIfAborted();
  try {
    const bytes = Buffer.concat(pieces);
    const value = parseJson(bytes, "the body", { findsPlace: !isLarge });
    keepJsonSources(bytes.toString(), value, PRINTED_KEYS);
    return { bytes, value };
  } catch (error) {
    throw new ApiError(400, (error as Error).message);
  }
}
