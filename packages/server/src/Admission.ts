import { EventEmitter, once } from "node:events";
import { ApiError, refusal } from "./ApiError.ts";

/**
 * Counts the replies that are asked for and not yet generated, and refuses those past the limit.
 * Half of the places are kept for the API keys in equal parts, so that no client can fill the queue against the others.
 */
export class Admission {
  readonly #keptForEach: number;
  /** The places that are not kept for anyone. */
  readonly #common: number;
  readonly #held = new Map<string, number>();
  readonly #events = new EventEmitter();
  #closed: ApiError | undefined;

  constructor(most: number, clients: number) {
    this.#keptForEach = Math.floor(most / 2 / clients);
    this.#common = most - this.#keptForEach * clients;
  }

  expectOpen(): void {
    if (this.#closed) throw this.#closed;
  }

  expectRoom(client: string, count: number): void {
    this.expectOpen();
    const most = this.#keptForEach + this.#common;
    if (count > most) throw refusal("n", `asks for more replies than the ${most} that the server holds`);
    let taken = count;
    for (const [holder, held] of this.#held) taken += holder === client ? held : Math.max(held - this.#keptForEach, 0);
    if (taken <= most) return;
    throw new ApiError(429, "the server holds its limit of replies; try again soon", { code: "rate_limit_exceeded" });
  }

  /** Gives the function that frees the places again. */
  enter(client: string, count: number): () => void {
    this.expectRoom(client, count);
    this.#add(client, count);
    return () => this.#add(client, -count);
  }

  /** Refuses every later request, and settles when the earlier ones are done. */
  async close(reason: string): Promise<void> {
    this.#closed ??= new ApiError(503, reason);
    if (this.#held.size > 0) await once(this.#events, "empty");
  }

  #add(client: string, count: number): void {
    const held = (this.#held.get(client) ?? 0) + count;
    if (held > 0) this.#held.set(client, held);
    else this.#held.delete(client);
    if (this.#held.size === 0) this.#events.emit("empty");
  }
}
