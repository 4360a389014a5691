import type { HttpBindings } from "@hono/node-server";
import type { Context, MiddlewareHandler } from "hono";
import type { ByteBudget } from "./ByteBudget.ts";
import type { Connections } from "./Connections.ts";
import { Exchange } from "./Exchange.ts";
import type { Metrics } from "./Metrics.ts";

export interface Env {
  Bindings: HttpBindings;
  Variables: {
    exchange: Exchange;
    /** Stands for the request's API key. It is empty on a server without keys. */
    client: string;
  };
}

export const POLLED_PATHS = ["/health", "/metrics"];

interface Books {
  readonly budget: ByteBudget;
  readonly connections: Connections;
  readonly metrics: Metrics;
  /** Any other path is the client's own text, and is logged as "other". */
  readonly paths: readonly string[];
  log(line: string): void;
}

/** Who takes turns with the others: a key, or else an address. Labels are the client's own to choose, and do not count. */
export function askerOf({ var: { client, exchange } }: Context<Env>): string | undefined {
  return client || exchange.incoming.socket.remoteAddress;
}

function figuresOf(exchange: Exchange, status: number): string {
  const figures = [
    exchange.work?.figures,
    `total=${exchange.seconds.toFixed(3)}s`,
    status === 500 && `cause=${JSON.stringify(String(exchange.cause))}`,
  ];
  return figures.filter(Boolean).join(" ");
}

/** Opens each request's account, and counts and logs it when it is over. Nothing that a client wrote is logged. */
export function bookkeeping({ budget, connections, metrics, paths, log }: Books): MiddlewareHandler<Env> {
  return (c, next) => {
    const exchange = new Exchange(c.env, budget, connections);
    c.set("exchange", exchange);
    c.set("client", "");
    void exchange.ended.then((status) => {
      const route = paths.find((it) => it === c.req.path) ?? "other";
      metrics.responses.inc({ route, status });
      if (POLLED_PATHS.includes(route) && status === 200) return;
      log(`${new Date().toISOString()} ${c.req.method} ${route} ${status} ${figuresOf(exchange, status)}`);
    });
    return next();
  };
}
