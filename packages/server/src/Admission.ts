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

  /** Takes a place, and can then take `more`. Only the first `release` counts. */
  enter(): { more(count: number): void; release(): void } {
    let own = 0;
    const more = (count: number): void => {
      if (own + count > this.#most)
        throw refusal("n", `asks for more replies than the ${this.#most} that the server holds`);
      if (this.#held + count > this.#most) {
        throw new ApiError(429, `the server holds its limit of ${this.#most} replies; try again soon`, {
          code: "rate_limit_exceeded",
        });
      }
      [own, this.#held] = [own + count, this.#held + count];
    };
    const release = (): void => {
      [own, this.#held] = [0, this.#held - own];
      if (this.#held === 0) this.#events.emit("empty");
    };
    this.expectOpen();
    more(1);
    return { more, release };
  }

  /** Refuses every later request, and settles when the earlier ones are done. */
  async close(reason: string): Promise<void> {
    this.#closed ??= new ApiError(503, reason);
    if (this.#held > 0) await once(this.#events, "empty");
  }
}
