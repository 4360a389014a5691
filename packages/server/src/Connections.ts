import type { Socket } from "node:net";
import type { HttpBindings } from "@hono/node-server";
import type { Account, ByteBudget } from "./ByteBudget.ts";

/** Node's limit on headers, which a connection may hold before it is a request. */
const CONNECTION_BYTES = 16 * 2 ** 10;

interface Connection {
  readonly account: Account;
  /** For each request under way, the function that ends it. A client that pipelines has several. */
  readonly requests: Set<() => void>;
}

/** Counts the open connections against the budget, and tells each request when it is over. */
export class Connections {
  readonly #budget: ByteBudget;
  readonly #all = new WeakMap<Socket, Connection>();

  constructor(budget: ByteBudget) {
    this.#budget = budget;
  }

  watch(socket: Socket): Connection {
    const connection: Connection = { account: this.#budget.open(() => socket.destroy()), requests: new Set() };
    this.#all.set(socket, connection);
    socket.once("close", () => {
      connection.account.close();
      for (const end of connection.requests) end();
    });
    connection.account.setWaiting(true);
    connection.account.add(CONNECTION_BYTES);
    return connection;
  }

  /** Calls back once the answer is sent or the client has left. Node tells only a connection's first request of that. */
  whenOver({ incoming: { socket }, outgoing }: HttpBindings, callback: () => void): void {
    const { account, requests } = this.#all.get(socket) ?? this.watch(socket);
    function end(): void {
      if (!requests.delete(end)) return;
      account.setWaiting(requests.size === 0);
      callback();
    }
    requests.add(end);
    account.setWaiting(false);
    outgoing.once("close", end);
  }
}
