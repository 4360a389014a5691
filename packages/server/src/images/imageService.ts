import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import type { Pipeline } from "@warpfuse/diffusion";
import type { Hono } from "hono";
import { askerOf, type Env } from "../bookkeeping.ts";
import type { Exchange } from "../Exchange.ts";
import type { Settings } from "../options.ts";
import { readBody } from "../readBody.ts";
import { readForm } from "../readForm.ts";
import type { Service, Shared } from "../Service.ts";
import { answerPictures } from "./answerPictures.ts";
import { PictureQueue } from "./PictureQueue.ts";
import { type ImageBody, readEditForm } from "./readEditForm.ts";
import { readImageCall } from "./readImageCall.ts";

interface Route {
  readonly path: string;
  readonly event: string;
  read(exchange: Exchange, mostBytes: number): Promise<ImageBody>;
}

const ROUTES: readonly Route[] = [
  {
    path: "/v1/images/generations",
    event: "image_generation.completed",
    read: async (exchange, mostBytes) => ({ fields: (await readBody(exchange, mostBytes)).value }),
  },
  {
    path: "/v1/images/edits",
    event: "image_edit.completed",
    read: async (exchange, mostBytes) => readEditForm(await readForm(exchange, mostBytes)),
  },
];

/** A PNG of one white pixel. */
const PIXEL = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg==",
  "base64",
);

/** A pipeline fetches and loads its encoders for the first prompt. No client should wait for that, or cancel it. */
async function warmUp(pipeline: Pipeline): Promise<void> {
  const stopping = new AbortController();
  const request = {
    prompt: "",
    width: 64,
    height: 64,
    maxTextTokens: 64,
    image: pipeline.info.edits ? PIXEL : undefined,
  };
  await pipeline.generate({ ...request, signal: stopping.signal, onStep: () => stopping.abort() }).catch((error) => {
    if (error !== stopping.signal.reason) throw error;
  });
}

function addRoutes(pipeline: Pipeline, queue: PictureQueue, app: Hono<Env>, shared: Shared): void {
  const { settings, admission, expectOurs } = shared;
  for (const { path, event, read } of ROUTES) {
    app.post(path, async (c) => {
      const { exchange, client } = c.var;
      admission.expectRoom(client, 1);
      const call = readImageCall(await read(exchange, settings.maxBodyBytes), pipeline.info, settings);
      expectOurs(call.model);
      const leave = admission.enter(client, call.n);
      await answerPictures(call, {
        exchange,
        event,
        headers: Object.fromEntries(c.res.headers),
        run: (deliver) => queue.run({ call, exchange, asker: askerOf(c), deliver }),
      }).finally(leave);
      return RESPONSE_ALREADY_SENT;
    });
  }
}

/** OpenAI's protocol for pictures. */
export async function imageService(pipeline: Pipeline, { loras }: Settings): Promise<Service> {
  for (const path of Object.values(loras)) await pipeline.checkLora(path);
  await warmUp(pipeline);
  let onFault!: (error: unknown) => void;
  const failure = new Promise((resolve) => {
    onFault = resolve;
  });
  return {
    maxRequests: 1,
    failure,
    paths: ROUTES.map((it) => it.path),
    card: { loras: Object.keys(loras) },
    addRoutes(app, shared) {
      addRoutes(pipeline, new PictureQueue(pipeline, shared.settings, shared.metrics, onFault), app, shared);
    },
  };
}
