import { EventEmitter, once } from "node:events";
import { ApiError, refusal } from "./ApiError.ts";

/** Counts the replies that are asked for and not yet generated, and refuses those past the limit. */
export class Admission {
  readonly #most: number;
  readonly #events = new EventEmitter();
  #held = 0;
  #closed: ApiError | undefined;

  constructor(most: number) {
    this.#most = most;
  }

  expectOpen(): void {
    if (this.#closed) throw this.#closed;
  }

  expectRoom(count: number): void {
    this.expectOpen();
    if (count > this.#most) throw refusal("n", `asks for more replies than the ${this.#most} that the server holds`);
    if (this.#held + count <= this.#most) return;
    throw new ApiError(429, `the server holds its limit of ${this.#most} replies; try again soon`, {
      code: "rate_limit_exceeded",
    });
  }

  /** Gives the function that frees the places again. */
  enter(count: number): () => void {
    this.expectRoom(count);
    this.#held += count;
    return () => {
      this.#held -= count;
      if (this.#held === 0) this.#events.emit("empty");
    };
  }

  /** Refuses every later request, and settles when the earlier ones are done. */
  async close(reason: string): Promise<void> {
    this.#closed ??= new ApiError(503, reason);
    if (this.#held > 0) await once(this.#events, "empty");
  }
}
