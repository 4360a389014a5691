import type { IncomingMessage, ServerResponse } from "node:http";
import type { HttpBindings } from "@hono/node-server";
import { type ApiError, asApiError, type FieldNames } from "./ApiError.ts";
import type { Account, ByteBudget } from "./ByteBudget.ts";
import type { Connections } from "./Connections.ts";

/** Its headers, and the objects that serve it. */
const REQUEST_BYTES = 16 * 2 ** 10;

/** What other servers log for a client that left before its answer's end. */
const CLIENT_LEFT = 499;

/** One HTTP request, from its headers to its answer's last byte. */
export class Exchange {
  readonly incoming: IncomingMessage;
  readonly outgoing: ServerResponse;
  readonly account: Account;
  /** Resolves once the answer is sent or the client has left, with the status to log. */
  readonly ended: Promise<number>;
  /** What went wrong, if the server is at fault. */
  cause: unknown;
  /** What the model does for it, with its counts for the log. */
  work: { readonly figures: string | undefined } | undefined;
  readonly #stopping = new AbortController();
  readonly #arrival = performance.now();
  #failure: ApiError | undefined;

  constructor(bindings: HttpBindings, budget: ByteBudget, connections: Connections) {
    this.incoming = bindings.incoming;
    this.outgoing = bindings.outgoing;
    this.account = budget.open((reason) => this.#stopping.abort(reason));
    this.ended = new Promise((resolve) => {
      connections.whenOver(bindings, () => {
        const isSent = this.outgoing.writableFinished;
        resolve(isSent ? (this.#failure?.status ?? this.outgoing.statusCode) : CLIENT_LEFT);
        this.account.close();
        if (!isSent) this.#stopping.abort();
      });
    });
    this.account.add(REQUEST_BYTES);
  }

  /** Aborted when the client leaves, or with an `ApiError` when the budget drops the request. */
  get signal(): AbortSignal {
    return this.#stopping.signal;
  }

  /** Since its arrival. */
  get seconds(): number {
    return (performance.now() - this.#arrival) / 1000;
  }

  /** Notes a failure for the log, and gives what the client is told. */
  fail(error: unknown, names?: FieldNames): ApiError {
    this.#failure = asApiError(error, names);
    if (this.#failure.status === 500) this.cause = error;
    return this.#failure;
  }

  hangUp(): void {
    this.incoming.socket.destroy();
  }
}
