import { readFileSync } from "node:fs";
import { request } from "node:http";
import { fileURLToPath } from "node:url";
import OpenAI from "openai";
import { onTestFinished } from "vitest";
import { serve } from "../dist/index.js";

export const QWEN_CHAT = fileURLToPath(new URL("../../llm/test/fixtures/qwen-chat", import.meta.url));
export const CHATS = JSON.parse(readFileSync(`${QWEN_CHAT}/expected.json`, "utf8"));
export const user = (content) => [{ role: "user", content }];

/** A server on a free port, until the test ends. */
export async function open(model, options = {}) {
  const lines = [];
  const server = await serve(model, { name: "toy/chat", port: 0, log: (it) => lines.push(it), ...options });
  onTestFinished(() => server.close());
  const client = new OpenAI({
    baseURL: `${server.url}/v1`,
    apiKey: [options.apiKey ?? "none"].flat()[0],
    maxRetries: 0,
  });
  /** Unlike fetch, it sends any header, and leaves the body unread. */
  const send = (path, body?, headers = {}) =>
    new Promise((resolve, reject) => {
      const text = typeof body === "object" && !Buffer.isBuffer(body) ? JSON.stringify(body) : body;
      request(`${server.url}${path}`, { method: body === undefined ? "GET" : "POST", headers, agent: false }, resolve)
        .on("error", reject)
        .end(text);
    });
  async function call(...args) {
    const response = await send(...args);
    const text = Buffer.concat(await response.toArray()).toString();
    const isJson = response.headers["content-type"]?.includes("json");
    return { status: response.statusCode, headers: response.headers, text, ...(isJson && JSON.parse(text).error) };
  }
  const metric = async (name) =>
    Number((await call("/metrics")).text.match(new RegExp(`^warpfuse_${name} (.*)`, "m"))[1]);
  return { server, client, lines, send, call, metric };
}
