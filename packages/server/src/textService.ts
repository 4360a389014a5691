import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import type { GenerateRequest, LanguageModel } from "@warpfuse/llm";
import type { Context, Hono } from "hono";
import { refusal } from "./ApiError.ts";
import { answer, sendWhole } from "./answer.ts";
import { askerOf, type Env } from "./bookkeeping.ts";
import { cacheScopeOf } from "./cacheScopeOf.ts";
import { withPicturesFetched } from "./fetchPictures.ts";
import { Generation } from "./Generation.ts";
import { CHAT, readChatCall } from "./protocol/chat.ts";
import { inChoices } from "./protocol/choices.ts";
import { COMPLETIONS, readCompletionCall } from "./protocol/completions.ts";
import { COUNT_TOKENS_PATH, MESSAGES, readCountBody } from "./protocol/messages/messages.ts";
import type { Protocol } from "./protocol/Protocol.ts";
import { ResponseStore } from "./protocol/responses/ResponseStore.ts";
import { deleteResponse, RESPONSES, retrieveResponse } from "./protocol/responses/responses.ts";
import { bodyCounter, readBody } from "./readBody.ts";
import type { Service, Shared } from "./Service.ts";
import { textMetrics } from "./textMetrics.ts";

const PROTOCOLS = [inChoices(CHAT, readChatCall), inChoices(COMPLETIONS, readCompletionCall), RESPONSES, MESSAGES];

function addRoutes(model: LanguageModel, app: Hono<Env>, { settings, admission, metrics, expectOurs }: Shared): void {
  const { name, apiKeys, maxBodyBytes, maxStoredBytes, allowPictureHosts: hosts } = settings;
  const counted = textMetrics(metrics, model);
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
    const body = await readBody(exchange, maxBodyBytes);
    const { requests, model: asked } = readCountBody(body);
    expectOurs(asked);
    const leave = admission.enter(client, 1);
    const { signal } = exchange;
    const fetching = { model, hosts, signal, countAsBody: bodyCounter(exchange, body, maxBodyBytes) };
    const counting = withPicturesFetched({ ...requests[0], signal }, fetching).then((it) => model.countTokens(it));
    return c.json({ input_tokens: await counting.finally(leave) });
  });

  /** The one path of every protocol. */
  async function generate(protocol: Protocol, c: Context<Env>): Promise<Response> {
    const { exchange, client } = c.var;
    // Before the body is read; but an upload takes no place, so one that stalls holds up nobody.
    admission.expectRoom(client, 1);
    const body = await readBody(exchange, maxBodyBytes);
    const countAsBody = bodyCounter(exchange, body, maxBodyBytes);
    const translation = protocol.translate(body, { model, name, store: storeOf(c), countAsBody });
    expectOurs(translation.model);
    const cacheScope = cacheScopeOf(client, translation.labels);
    const requests = translation.requests.map((it) => ({ ...it, cacheScope, client: askerOf(c) }));
    const generation = new Generation(exchange, counted);
    const leave = admission.enter(client, requests.length * translation.n);
    const fetched = (request: GenerateRequest): Promise<GenerateRequest> =>
      withPicturesFetched(request, { model, hosts, signal: exchange.signal, countAsBody });
    await answer(translation, {
      exchange,
      generation,
      headers: Object.fromEntries(c.res.headers),
      run: async (listener) => generation.run(model, await Promise.all(requests.map(fetched)), translation.n, listener),
    }).finally(leave);
    return RESPONSE_ALREADY_SENT;
  }
  for (const protocol of PROTOCOLS) app.post(protocol.path, (c) => generate(protocol, c));
}

/** OpenAI's and Anthropic's protocols for text. */
export async function textService(model: LanguageModel): Promise<Service> {
  // Starts the tokenizer's thread, which would otherwise delay the first long prompt.
  await model.tokenizer.encodeAside("");
  return {
    maxRequests: model.maxRequests,
    failure: model.failure,
    paths: [...PROTOCOLS.map((it) => it.path), COUNT_TOKENS_PATH],
    card: { max_model_len: model.maxContext },
    fieldNamesOf: (path) => PROTOCOLS.find((it) => path.startsWith(it.path))?.fieldNames,
    addRoutes: (app, shared) => addRoutes(model, app, shared),
  };
}
