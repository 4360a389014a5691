import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { show } from "@warpfuse/core/kit";
import type { LanguageModel } from "@warpfuse/llm";
import { type Context, Hono } from "hono";
import { cors } from "hono/cors";
import type { Admission } from "./Admission.ts";
import { ApiError, refusal } from "./ApiError.ts";
import { answer, sendWhole } from "./answer.ts";
import type { ByteBudget } from "./ByteBudget.ts";
import { bookkeeping, type Env, POLLED_PATHS } from "./bookkeeping.ts";
import type { Connections } from "./Connections.ts";
import { cacheScopeOf } from "./cacheScopeOf.ts";
import { allowedOrigins, knownHosts, knownKeys } from "./guards.ts";
import { Metrics } from "./Metrics.ts";
import type { Settings } from "./options.ts";
import { CHAT, readChatCall } from "./protocol/chat.ts";
import { inChoices } from "./protocol/choices.ts";
import { COMPLETIONS, readCompletionCall } from "./protocol/completions.ts";
import { errorBodyFor } from "./protocol/messages/anthropicError.ts";
import { COUNT_TOKENS_PATH, MESSAGES, readCountBody } from "./protocol/messages/messages.ts";
import type { Protocol } from "./protocol/Protocol.ts";
import { ResponseStore } from "./protocol/responses/ResponseStore.ts";
import { deleteResponse, RESPONSES, retrieveResponse } from "./protocol/responses/responses.ts";
import { bodyCounter, readBody } from "./readBody.ts";

const PROTOCOLS = [inChoices(CHAT, readChatCall), inChoices(COMPLETIONS, readCompletionCall), RESPONSES, MESSAGES];
const KNOWN_PATHS = [...PROTOCOLS.map((it) => it.path), COUNT_TOKENS_PATH, "/v1/models", ...POLLED_PATHS];

interface Parts {
  readonly model: LanguageModel;
  readonly settings: Settings;
  readonly admission: Admission;
  readonly budget: ByteBudget;
  readonly connections: Connections;
  /** Whether it listens on loopback. */
  readonly isLocal: boolean;
}

function refuse(error: unknown, c: Context<Env>): Response {
  const protocol = PROTOCOLS.find(({ path }) => c.req.path.startsWith(path));
  const failure = c.var.exchange.fail(error, protocol?.fieldNames);
  return c.json(
    errorBodyFor(c.env.incoming, failure),
    failure.status,
    failure.status === 429 ? { "Retry-After": "1" } : {},
  );
}

export function createApp({ model, settings, admission, budget, connections, isLocal }: Parts): Hono<Env> {
  const { name, host, apiKeys, allowOrigins, maxBodyBytes, maxStoredBytes, log } = settings;
  const app = new Hono<Env>();
  const metrics = new Metrics(model, budget);
  app.onError(refuse);
  app.notFound((c) => {
    if (KNOWN_PATHS.includes(c.req.path)) throw new ApiError(405, `${c.req.path} does not take ${c.req.method}`);
    throw new ApiError(404, `there is no ${show(c.req.path)}; the paths are ${KNOWN_PATHS.join(", ")}`);
  });
  app.use(bookkeeping({ budget, connections, metrics, paths: KNOWN_PATHS, log }), allowedOrigins(allowOrigins));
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

  const stores = new Map<string, ResponseStore>();
  function storeOf({ var: { client } }: Context<Env>): ResponseStore {
    const store = stores.get(client) ?? new ResponseStore(maxStoredBytes / (apiKeys.length || 1));
    stores.set(client, store);
    return store;
  }
  app.get(`${RESPONSES.path}/:id`, (c) => {
    if (c.req.query("stream") === "true") throw refusal("stream", "cannot be true: a stored response is given whole");
    sendWhole(retrieveResponse(storeOf(c), c.req.param("id")), c.var.exchange, Object.fromEntries(c.res.headers));
    return RESPONSE_ALREADY_SENT;
  });
  app.delete(`${RESPONSES.path}/:id`, (c) => c.json(deleteResponse(storeOf(c), c.req.param("id"))));

  app.post(COUNT_TOKENS_PATH, async (c) => {
    const { exchange, client } = c.var;
    admission.expectRoom(client, 1);
    const { requests, model: asked } = readCountBody(await readBody(exchange, maxBodyBytes));
    expectOurs(asked);
    const leave = admission.enter(client, 1);
    return c.json({
      input_tokens: await model.countTokens({ ...requests[0], signal: exchange.signal }).finally(leave),
    });
  });

  /** The one path of every protocol. */
  async function generate(protocol: Protocol, c: Context<Env>): Promise<Response> {
    const { exchange, generation, client } = c.var;
    // Before the body is read; but an upload takes no place, so one that stalls holds up nobody.
    admission.expectRoom(client, 1);
    const body = await readBody(exchange, maxBodyBytes);
    const countAsBody = bodyCounter(exchange, body, maxBodyBytes);
    const translation = protocol.translate(body, { model, name, store: storeOf(c), countAsBody });
    expectOurs(translation.model);
    const cacheScope = cacheScopeOf(client, translation.labels);
    // Labels are the client's own to choose, so they must not multiply its turns.
    const asker = client || exchange.incoming.socket.remoteAddress;
    const requests = translation.requests.map((it) => ({ ...it, cacheScope, client: asker }));
    const leave = admission.enter(client, requests.length * translation.n);
    await answer(translation, {
      exchange,
      generation,
      headers: Object.fromEntries(c.res.headers),
      run: (listener) => generation.run(model, requests, translation.n, listener),
    }).finally(leave);
    return RESPONSE_ALREADY_SENT;
  }
  for (const protocol of PROTOCOLS) app.post(protocol.path, (c) => generate(protocol, c));
  return app;
}
