import { show } from "@warpfuse/core/kit";
import { type Context, Hono } from "hono";
import { cors } from "hono/cors";
import type { Admission } from "./Admission.ts";
import { ApiError } from "./ApiError.ts";
import type { ByteBudget } from "./ByteBudget.ts";
import { bookkeeping, type Env, POLLED_PATHS } from "./bookkeeping.ts";
import type { Connections } from "./Connections.ts";
import { allowedOrigins, knownHosts, knownKeys } from "./guards.ts";
import { Metrics } from "./Metrics.ts";
import type { Settings } from "./options.ts";
import { errorBodyFor } from "./protocol/messages/anthropicError.ts";
import type { Service } from "./Service.ts";

interface Parts {
  readonly service: Service;
  readonly settings: Settings;
  readonly admission: Admission;
  readonly budget: ByteBudget;
  readonly connections: Connections;
  /** Whether it listens on loopback. */
  readonly isLocal: boolean;
}

function refuse(error: unknown, c: Context<Env>, service: Service): Response {
  const failure = c.var.exchange.fail(error, service.fieldNamesOf?.(c.req.path));
  return c.json(
    errorBodyFor(c.env.incoming, failure),
    failure.status,
    failure.status === 429 ? { "Retry-After": "1" } : {},
  );
}

/** What every server has: its guards, its books, and the routes that describe it. */
export function createApp({ service, settings, admission, budget, connections, isLocal }: Parts): Hono<Env> {
  const { name, host, apiKeys, allowOrigins, log } = settings;
  const paths = [...service.paths, "/v1/models", ...POLLED_PATHS];
  const app = new Hono<Env>();
  const metrics = new Metrics();
  metrics.watch("held_bytes", "Memory for connections, bodies, replies and unread answers", () => budget.held);
  app.onError((error, c) => refuse(error, c, service));
  app.notFound((c) => {
    if (paths.includes(c.req.path)) throw new ApiError(405, `${c.req.path} does not take ${c.req.method}`);
    throw new ApiError(404, `there is no ${show(c.req.path)}; the paths are ${paths.join(", ")}`);
  });
  app.use(bookkeeping({ budget, connections, metrics, paths, log }), allowedOrigins(allowOrigins));
  if (allowOrigins.length > 0) app.use(cors({ origin: [...allowOrigins] }));
  app.get("/health", (c) => {
    admission.expectOpen();
    return c.json({ status: "ok" });
  });
  if (apiKeys.length > 0) app.use(knownKeys(apiKeys));
  else if (isLocal) app.use(knownHosts(host, allowOrigins));

  app.get("/metrics", async (c) =>
    c.text(await metrics.registry.metrics(), 200, { "Content-Type": metrics.registry.contentType }),
  );
  const card = {
    id: name,
    object: "model",
    created: Math.floor(Date.now() / 1000),
    owned_by: "warpfuse",
    ...service.card,
  };
  function expectOurs(asked = name): void {
    if (asked === name) return;
    throw new ApiError(404, `the model is ${show(name)}, not ${show(asked)}`, {
      param: "model",
      code: "model_not_found",
    });
  }
  app.get("/v1/models", (c) => c.json({ object: "list", data: [card] }));
  app.get("/v1/models/:id{.+}", (c) => {
    expectOurs(c.req.param("id"));
    return c.json(card);
  });

  service.addRoutes(app, { settings, admission, metrics, expectOurs });
  return app;
}
