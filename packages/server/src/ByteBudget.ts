import { ApiError } from "./ApiError.ts";

/** What one request, or one connection, holds of the budget. */
export interface Account {
  /** Negative to give bytes back. Past the budget some account is dropped, maybe this one. */
  add(bytes: number): void;
  /** Says whether only the client can bring it forward, by sending or by reading. */
  setWaiting(isWaiting: boolean): void;
  /** Gives everything back. Nothing is counted afterwards. */
  close(): void;
}

interface Holder {
  bytes: number;
  waitingSince: number | undefined;
  drop(reason: ApiError): void;
}

/** What Node keeps beside a piece of a body, however short that is. */
export const PIECE_BYTES = 256;

/** For each such time that the server waits for a client, its bytes count once more. */
const WAIT_MILLISECONDS = 10;

/**
 * Bounds the memory that clients make the server hold: bodies, replies and unread answers.
 * Refusing newcomers would let one client lock out all others, so it drops whoever weighs most.
 */
export class ByteBudget {
  readonly #most: number;
  readonly #holders = new Set<Holder>();
  #held = 0;

  constructor(most: number) {
    this.#most = most;
  }

  get held(): number {
    return this.#held;
  }

  open(drop: Holder["drop"]): Account {
    const holder: Holder = { bytes: 0, waitingSince: undefined, drop };
    this.#holders.add(holder);
    return {
      add: (bytes) => {
        if (!this.#holders.has(holder)) return;
        holder.bytes += bytes;
        this.#held += bytes;
        while (this.#held > this.#most) this.#dropHeaviest();
      },
      setWaiting: (isWaiting) => {
        holder.waitingSince = isWaiting ? (holder.waitingSince ?? performance.now()) : undefined;
      },
      close: () => this.#close(holder),
    };
  }

  #close(holder: Holder): void {
    if (this.#holders.delete(holder)) this.#held -= holder.bytes;
  }

  /** Bytes weigh more the longer they wait, so many small stalled uploads go before one large live one. */
  #dropHeaviest(): void {
    const now = performance.now();
    const weigh = ({ bytes, waitingSince = now }: Holder): number =>
      bytes * (1 + (now - waitingSince) / WAIT_MILLISECONDS);
    const heaviest = [...this.#holders].reduce((a, b) => (weigh(b) > weigh(a) ? b : a));
    const limit = `the ${this.#most} bytes that the server holds for all clients`;
    this.#close(heaviest);
    heaviest.drop(
      heaviest.bytes > this.#most / 2
        ? new ApiError(
            413,
            `the request and its answer take most of ${limit}; ask for fewer choices, logprobs or pictures`,
          )
        : new ApiError(429, `${limit} are in use; try again soon`, { code: "rate_limit_exceeded" }),
    );
  }
}
