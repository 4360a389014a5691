import type { HttpBindings } from "@hono/node-server";
import { parseJson, show } from "@warpfuse/core/kit";
import type { LanguageModel } from "@warpfuse/llm";
import { type Context, Hono, type MiddlewareHandler } from "hono";
import { bodyLimit } from "hono/body-limit";
import { cors } from "hono/cors";
import type { Admission } from "./Admission.ts";
import { ApiError, asApiError } from "./ApiError.ts";
import { answerInEvents, answerWhole } from "./answer.ts";
import { Generation } from "./Generation.ts";
import { allowedOrigins, bearerToken, knownHosts } from "./guards.ts";
import { Metrics } from "./Metrics.ts";
import type { Settings } from "./options.ts";
import { CHAT, readChatCall } from "./protocol/chat.ts";
import { COMPLETIONS, readCompletionCall } from "./protocol/completions.ts";

interface Env {
  Bindings: HttpBindings;
  Variables: {
    generation: Generation;
    failure: { status: number; cause?: unknown };
  };
}

const CALLS = [
  [CHAT, readChatCall],
  [COMPLETIONS, readCompletionCall],
] as const;
const POLLED = ["/health", "/metrics"];
const KNOWN_PATHS = [CHAT.path, COMPLETIONS.path, "/v1/models", ...POLLED];

/** What other servers log for a client that left before its answer's end. */
const CLIENT_LEFT = 499;

function noted(c: Context<Env>, error: unknown): ApiError {
  const failure = asApiError(error, CALLS.find(([{ path }]) => path === c.req.path)?.[0].promptField);
  c.set("failure", { status: failure.status, cause: failure.status === 500 ? error : undefined });
  return failure;
}

/** Cancels a request whose client leaves, and counts and logs each when it is over. Nothing a client wrote is logged. */
function bookkeeping(metrics: Metrics, log: Settings["log"]): MiddlewareHandler<Env> {
  return (c, next) => {
    const [generation, { outgoing }] = [new Generation(metrics), c.env];
    c.set("generation", generation);
    outgoing.once("close", () => {
      generation.stop();
      const route = KNOWN_PATHS.find((it) => it === c.req.path) ?? "other";
      const status = outgoing.writableFinished ? (c.var.failure?.status ?? outgoing.statusCode) : CLIENT_LEFT;
      metrics.responses.inc({ route, status });
      if (POLLED.includes(route) && status === 200) return;
      const [{ promptTokens, cachedTokens, completionTokens }, first] = [
        generation.usage,
        generation.firstTokenSeconds,
      ];
      const tokens = `prompt=${promptTokens} cached=${cachedTokens} generated=${completionTokens} first=${first?.toFixed(3)}s`;
      const cause = status === 500 && `cause=${JSON.stringify(String(c.var.failure.cause))}`;
      const parts = [
        new Date().toISOString(),
        c.req.method,
        route,
        status,
        first && tokens,
        `total=${generation.seconds.toFixed(3)}s`,
        cause,
      ];
      log(parts.filter(Boolean).join(" "));
    });
    return next();
  };
}

async function bodyOf(c: Context<Env>): Promise<unknown> {
  if ((c.req.header("content-encoding") ?? "identity") !== "identity")
    throw new ApiError(415, "the body must not be compressed");
  const bytes = new Uint8Array(await c.req.arrayBuffer());
  try {
    return parseJson(bytes, "the body");
  } catch (error) {
    throw new ApiError(400, (error as Error).message);
  }
}

export function createApp(model: LanguageModel, settings: Settings, admission: Admission, isLocal: boolean): Hono<Env> {
  const { name, host, apiKey, allowOrigins, maxBodyBytes, log } = settings;
  const [app, metrics] = [new Hono<Env>(), new Metrics(model)];
  app.onError((error, c) => {
    const { status, body } = noted(c, error);
    return c.json(body, status, status === 429 ? { "Retry-After": "1" } : {});
  });
  app.notFound((c) => {
    if (KNOWN_PATHS.includes(c.req.path)) throw new ApiError(405, `${c.req.path} does not take ${c.req.method}`);
    throw new ApiError(404, `there is no ${show(c.req.path)}; the paths are ${KNOWN_PATHS.join(", ")}`);
  });
  app.use(bookkeeping(metrics, log), allowedOrigins(allowOrigins));
  if (allowOrigins.length > 0) app.use(cors({ origin: [...allowOrigins] }));
  app.get("/health", (c) => {
    admission.expectOpen();
    return c.json({ status: "ok" });
  });
  if (apiKey) app.use(bearerToken(apiKey));
  else if (isLocal) app.use(knownHosts(host, allowOrigins));

  app.get("/metrics", async (c) =>
    c.text(await metrics.registry.metrics(), 200, { "Content-Type": metrics.registry.contentType }),
  );
  const card = {
    id: name,
    object: "model",
    created: Math.floor(Date.now() / 1000),
    owned_by: "warpfuse",
    max_model_len: model.maxContext,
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

  // Before the body is read; but an upload takes no place, so one that stalls holds up nobody.
  const admit: MiddlewareHandler<Env> = (_, next) => {
    admission.expectRoom(1);
    return next();
  };
  const onError = (): never => {
    throw new ApiError(413, `the body is above the limit of ${maxBodyBytes} bytes`);
  };
  for (const [route, read] of CALLS) {
    app.post(route.path, admit, bodyLimit({ maxSize: maxBodyBytes, onError }), async (c) => {
      const [call, { generation }] = [read(await bodyOf(c), model), c.var];
      expectOurs(call.model);
      const onDone = admission.enter(call.requests.length * call.n);
      return (call.stream ? answerInEvents : answerWhole)(c, {
        ...{ model, name, route, call, generation, onDone },
        onLateError: (error) => noted(c, error),
        hangUp: () => c.env.outgoing.destroy(),
      });
    });
  }
  return app;
}
