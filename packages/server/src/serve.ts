import { once } from "node:events";
import { createServer, type Server as HttpServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout } from "node:timers/promises";
import { getRequestListener } from "@hono/node-server";
import { WarpfuseError } from "@warpfuse/core";
import { attempt, expectArguments, unexpected, warn } from "@warpfuse/core/kit";
import type { Pipeline } from "@warpfuse/diffusion";
import type { LanguageModel } from "@warpfuse/llm";
import { Admission } from "./Admission.ts";
import { ApiError } from "./ApiError.ts";
import { createApp } from "./app.ts";
import { ByteBudget } from "./ByteBudget.ts";
import { Connections } from "./Connections.ts";
import { isLoopback } from "./guards.ts";
import { IMAGE_OPTIONS, type ServeOptions, type Settings, settingsOf } from "./options.ts";
import { errorBodyFor } from "./protocol/messages/anthropicError.ts";
import type { Service } from "./Service.ts";
import { textService } from "./textService.ts";

export interface Server extends AsyncDisposable {
  /** Without `/v1`. */
  readonly url: string;
  /** Settles when it has stopped: after `close`, or rejected after the model has failed for good. */
  readonly closed: Promise<void>;
  /** Takes no more requests, and lets those under way finish. The model is left to its owner. */
  close(): Promise<void>;
}

/** How long a closing server waits for readers, once every reply is generated. */
const READING_MILLISECONDS = 5000;

/** Longer than proxies and clients keep an idle connection, so that it is they who end it. */
const KEEP_ALIVE_MILLISECONDS = 95_000;

/** After this silence TCP asks whether a client is still there. One whose machine has gone cannot say so. */
const PROBE_MILLISECONDS = 30_000;

type Model = LanguageModel | Pipeline;

async function open(model: Model, options: ServeOptions): Promise<{ service: Service; settings: Settings }> {
  if (typeof (model as Pipeline)?.generateMany === "function") {
    const settings = settingsOf(options, true);
    const { imageService } = await import("./images/imageService.ts");
    return { service: await imageService(model as Pipeline, settings), settings };
  }
  if (typeof (model as LanguageModel)?.stream !== "function")
    throw unexpected("serve: model", "one from loadModel or loadPipeline, or a function that loads one", model);
  const misplaced = IMAGE_OPTIONS.find((it) => options[it] !== undefined);
  if (misplaced) throw new WarpfuseError("ERR_ARGUMENT", `serve: ${misplaced} is for image models`);
  return { service: await textService(model as LanguageModel), settings: settingsOf(options) };
}

function refuseWhileLoading(request: IncomingMessage, response: ServerResponse): void {
  const body = errorBodyFor(request, new ApiError(503, "the model is loading"));
  response.writeHead(503, { "Content-Type": "application/json", Connection: "close" }).end(JSON.stringify(body));
}

/** Serves a language or image model by OpenAI's and Anthropic's protocols. Given a function, it finds any fault in the options or the port before the load. */
export async function serve(
  source: LanguageModel | Pipeline | (() => Promise<LanguageModel | Pipeline>),
  options: ServeOptions = {},
): Promise<Server> {
  expectArguments("serve", arguments, 2);
  const { port, host, log } = attempt("serve", () => settingsOf(options));
  const server = createServer(
    { keepAliveTimeout: KEEP_ALIVE_MILLISECONDS, keepAlive: true, keepAliveInitialDelay: PROBE_MILLISECONDS },
    refuseWhileLoading,
  );
  await once(server.listen(port, host), "listening").catch((cause) => {
    throw new WarpfuseError("ERR_ARGUMENT", `serve: ${cause.message}`, { cause });
  });
  // Such as no file descriptor left for a connection. Unheard, it would end the process.
  server.on("error", (error) => log(`${new Date().toISOString()} ${error.message}`));
  try {
    const { service, settings } = await open(typeof source === "function" ? await source() : source, options);
    return begin(server.off("request", refuseWhileLoading), service, settings);
  } catch (error) {
    server.close().closeAllConnections();
    throw error;
  }
}

function begin(server: HttpServer, service: Service, settings: Settings): Server {
  const { address, family, port } = server.address() as AddressInfo;
  const url = `http://${family === "IPv6" ? `[${address}]` : address}:${port}`;
  const isLocal = isLoopback(address);
  if (!isLocal && settings.apiKeys.length === 0) warn(`${url} has no API key, so anyone who can reach it can use it.`);
  const admission = new Admission(service.maxRequests + settings.maxWaiting, settings.apiKeys.length || 1);
  const budget = new ByteBudget(settings.maxHeldBytes);
  const connections = new Connections(budget);
  const app = createApp({ service, settings, admission, budget, connections, isLocal });
  server.on("connection", (socket) => connections.watch(socket));
  server.on(
    "request",
    getRequestListener(app.fetch as Parameters<typeof getRequestListener>[0], { overrideGlobalObjects: false }),
  );

  async function drain(reason: string): Promise<void> {
    await admission.close(reason);
    const ended = new Promise((resolve) => server.close(resolve));
    const sweeper = setInterval(() => server.closeIdleConnections(), 20);
    await Promise.race([ended, setTimeout(READING_MILLISECONDS, undefined, { ref: false })]);
    clearInterval(sweeper);
    server.closeAllConnections();
    await ended;
  }
  let [failure, stop]: [{ error: unknown }?, ((reason: string) => void)?] = [];
  const closed = new Promise<string>((resolve) => {
    stop = resolve;
  })
    .then(drain)
    .then(() => (failure ? Promise.reject(failure.error) : undefined));
  // Its owner need not look at it.
  closed.catch(() => {});
  void service.failure.then((error) => {
    failure = { error };
    stop?.("the model has failed, and the server is stopping");
  });
  function close(): Promise<void> {
    stop?.("the server is stopping");
    return closed.catch(() => {});
  }
  return { url, closed, close, [Symbol.asyncDispose]: close };
}
