import type { HttpBindings } from "@hono/node-server";
import type { MiddlewareHandler } from "hono";
import type { ByteBudget } from "./ByteBudget.ts";
import type { Connections } from "./Connections.ts";
import { Exchange } from "./Exchange.ts";
import { Generation } from "./Generation.ts";
import type { Metrics } from "./Metrics.ts";

export interface Env {
  Bindings: HttpBindings;
  Variables: {
    exchange: Exchange;
    generation: Generation;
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

function figuresOf({ exchange, generation }: Env["Variables"], status: number): string {
  const { promptTokens, cachedTokens, completionTokens } = generation.usage;
  const first = generation.firstTokenSeconds;
  const figures = [
    first && `prompt=${promptTokens} cached=${cachedTokens} generated=${completionTokens} first=${first.toFixed(3)}s`,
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
    c.set("generation", new Generation(exchange, metrics));
    c.set("client", "");
    void exchange.ended.then((status) => {
      const route = paths.find((it) => it === c.req.path) ?? "other";
      metrics.responses.inc({ route, status });
      if (POLLED_PATHS.includes(route) && status === 200) return;
      log(`${new Date().toISOString()} ${c.req.method} ${route} ${status} ${figuresOf(c.var, status)}`);
    });
    return next();
  };
}
