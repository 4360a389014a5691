// Guards, limits and the ways of ending, on a model whose every step the test decides.
import { connect } from "node:net";
import { setImmediate } from "node:timers/promises";
import { WarpfuseError } from "@warpfuse/core";
import { expectFailure } from "@warpfuse/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { serve } from "../dist/index.js";
import { CHAT, freeModel, HI, heldModel, real } from "./heldModel.ts";
import { open, user } from "./servers.ts";

test("with a key, only /health answers without it", async () => {
  const { call } = await open(freeModel(), { apiKey: "sesame" });
  const statuses = (headers) =>
    Promise.all(
      [["/health"], ["/metrics"], ["/v1/models"], [CHAT, HI]].map(
        async ([path, body]) => (await call(path, body, headers)).status,
      ),
    );
  expect(await statuses({ authorization: "Bearer sesame" })).toEqual([200, 200, 200, 200]);
  for (const authorization of ["", "Bearer ", "Bearer sesame2", "sesame"])
    expect((await statuses({ authorization })).slice(1)).toEqual([401, 401, 401]);
  expect(await call("/health")).toMatchObject({ status: 200 });
  expect(await call("/v1/models")).toMatchObject({ code: "invalid_api_key" });
});

test("a web page is refused, unless its origin is allowed", async () => {
  const { model, jobs, release } = heldModel();
  release();
  const { call, server } = await open(model, { allowOrigins: ["https://chat.example"] });
  for (const origin of ["https://evil.example", "null", server.url]) {
    expect(await call(CHAT, HI, { origin, "content-type": "text/plain" })).toMatchObject({ status: 403 });
  }
  expect(await call("/metrics", undefined, { host: "rebound.example" })).toMatchObject({ status: 403 });
  expect(jobs).toEqual([]);
  const headers = { origin: "https://chat.example" };
  const preflight = await fetch(server.url + CHAT, {
    method: "OPTIONS",
    headers: { ...headers, "access-control-request-headers": "authorization" },
  });
  expect(preflight.headers.get("access-control-allow-headers")).toBe("authorization");
  for (const stream of [false, true]) {
    expect(await call(CHAT, { ...HI, stream }, headers)).toMatchObject({
      status: 200,
      headers: { "access-control-allow-origin": headers.origin },
    });
  }
});

test("it listens on loopback, and warns when it is opened without a key", async () => {
  const warnings = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  onTestFinished(() => warnings.mockRestore());
  expect((await open(freeModel())).server.url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
  await open(freeModel(), { host: "0.0.0.0", apiKey: "sesame" });
  expect(warnings).not.toHaveBeenCalled();
  await open(freeModel(), { host: "0.0.0.0" });
  expect(warnings.mock.lastCall[0]).toMatch(/has no API key/);
});

test.each([
  ["too large", JSON.stringify({ ...HI, user: "x".repeat(5000) }), {}, 413, "limit of 4096 bytes"],
  ["too large, of no stated length", "x".repeat(5000), { "transfer-encoding": "chunked" }, 413, "limit of 4096 bytes"],
  ["cut short", '{"messages": [', {}, 400, "not valid JSON"],
  ["empty", "", {}, 400, "not valid JSON"],
  ["in UTF-16", Buffer.from(`\uFEFF${JSON.stringify(HI)}`, "utf16le"), {}, 400, "not UTF-8"],
  ["compressed", "x", { "content-encoding": "gzip" }, 415, "compressed"],
  ["an array", "[]", {}, 400, "must be a JSON object"],
  ["deeply nested", `{"messages":${"[".repeat(2000)}${"]".repeat(2000)}}`, {}, 400, "nested over 64"],
])("a body that is %s is refused", async (_, body, headers, status, words) => {
  const { call } = await open(freeModel(), { maxBodyBytes: 4096 });
  expect(await call(CHAT, body, headers)).toMatchObject({ status, message: expect.stringContaining(words) });
  expect(await call(CHAT, `\uFEFF${JSON.stringify(HI)}\r\n`)).toMatchObject({ status: 200 });
});

test("a wrong path or method is told so, and nothing that a client wrote is logged", async () => {
  const { call, lines } = await open(freeModel());
  const answers = [
    await call("/v1/secret%0A"),
    await call(CHAT),
    await call(CHAT, { ...HI, temperature: "secret" }),
    await call("/health"),
  ];
  expect(answers.map(({ status }) => status)).toEqual([404, 405, 400, 200]);
  expect(lines.map((it) => it.replace(/^\S+ | total=.*/g, ""))).toEqual([
    "GET other 404",
    `GET ${CHAT} 405`,
    `POST ${CHAT} 400`,
  ]);
});

test("replies past the limit get a 429, until there is room", async () => {
  const { model, jobs, release } = heldModel();
  const { call } = await open(model, { maxWaiting: 1 });
  expect(await call(CHAT, { ...HI, n: 4 })).toMatchObject({ status: 400, param: "n" });
  const held = [call(CHAT, { ...HI, n: 2 }), call(CHAT, HI)];
  await vi.waitUntil(() => jobs.length === 3);
  expect(await call(CHAT, HI)).toMatchObject({
    status: 429,
    type: "rate_limit_error",
    headers: { "retry-after": "1" },
  });
  release();
  expect((await Promise.all(held)).map(({ status }) => status)).toEqual([200, 200]);
  expect(await call(CHAT, { ...HI, n: 3 })).toMatchObject({ status: 200 });
});

test("a client that does not read holds no place, and is dropped when it is far behind", async () => {
  const { send, call, lines, metric } = await open(freeModel(), { maxWaiting: 0 });
  const verbose = { ...HI, stream: true, logprobs: true, top_logprobs: 20, n: 2 };
  const slow = await send(CHAT, { ...verbose, max_tokens: 4000 });
  await vi.waitUntil(async () => (await metric("generated_tokens_total")) === 8000, 30_000);
  expect(await call(CHAT, HI)).toMatchObject({ status: 200 });
  expect(Buffer.concat(await slow.toArray()).toString()).toMatch(/data: \[DONE\]\n\n$/);
  await send(CHAT, { ...verbose, max_tokens: 10 ** 6 });
  await vi.waitUntil(() => lines.some((it) => it.includes(" 499 ")), 30_000);
}, 90_000);

test("a huge prompt is tokenised aside, while others are answered", async () => {
  const { model, jobs, release } = heldModel();
  release();
  const [{ call }, aside] = [await open(model), vi.spyOn(real.tokenizer, "encodeAside")];
  onTestFinished(() => aside.mockRestore());
  const huge = call(CHAT, { ...HI, messages: user("star bee ".repeat(300_000)) });
  await vi.waitUntil(() => aside.mock.calls.length > 0, { interval: 1, timeout: 30_000 });
  await call(CHAT, HI);
  expect(await huge).toMatchObject({ status: 200 });
  expect(jobs.map(({ prompt }) => prompt.length > 600_000)).toEqual([false, true]);
}, 90_000);

test("the choices of a request share its tokenising, and a body of too many values is refused", async () => {
  const [{ call }, encode] = [await open(freeModel()), vi.spyOn(real.tokenizer, "encodeChat")];
  onTestFinished(() => encode.mockRestore());
  expect(JSON.parse((await call(CHAT, { ...HI, n: 128 })).text).choices).toHaveLength(128);
  expect(encode).toHaveBeenCalledOnce();
  expect(await call(CHAT, { ...HI, stop: Array(50_000).fill(0) })).toMatchObject({ status: 413 });
});

test("an upload that stalls takes no place, and an HTTP/1.0 client gets no chunks", async () => {
  const { server, call } = await open(freeModel(), { maxWaiting: 0 });
  const body = JSON.stringify({ ...HI, stream: true });
  const sockets = [0, 1].map(() => connect(new URL(server.url).port, "127.0.0.1"));
  for (const it of sockets)
    it.write(`POST ${CHAT} HTTP/1.0\r\nHost: localhost\r\nContent-Length: ${body.length}\r\n\r\n{`);
  for (let i = 0; i < 3; i++) expect(await call(CHAT, { ...HI, n: 2 })).toMatchObject({ status: 200 });
  for (const it of sockets) {
    it.write(body.slice(1));
    expect((await it.toArray()).join("")).toMatch(/\r\n\r\n(data: .*\n\n)+$/);
  }
});

test("closing lets replies finish, and refuses new ones", async () => {
  const { model, release } = heldModel();
  const { server, send, call } = await open(model);
  const running = await send(CHAT, { ...HI, stream: true });
  const closing = server.close();
  await setImmediate();
  expect([(await call(CHAT, HI)).status, (await call("/health")).status]).toEqual([503, 503]);
  release();
  expect(Buffer.concat(await running.toArray()).toString()).toMatch(/"length".*\n\ndata: \[DONE\]\n\n$/);
  await Promise.all([closing, server.closed]);
  await expect(call("/health")).rejects.toThrow("ECONNREFUSED");
});

test("a fatal error fails the replies under way, streamed or not, and ends the server", async () => {
  const { model, jobs, fail } = heldModel();
  const { server, client, call, lines } = await open(model);
  const [whole, stream] = [call(CHAT, HI), await client.chat.completions.create({ ...HI, stream: true })];
  await vi.waitUntil(() => jobs.length === 2);
  fail(new WarpfuseError("ERR_CUDA", "an illegal address"));
  expect(await whole).toMatchObject({ status: 500, type: "server_error", code: "ERR_CUDA" });
  await expect(Array.fromAsync(stream)).rejects.toThrow("an illegal address");
  await expectFailure(server.closed, "ERR_CUDA", "an illegal address");
  expect(lines).toEqual(Array(2).fill(expect.stringMatching(/ 500 .*cause=".*an illegal address"$/)));
});

test.each([
  [{ port: 70_000 }, "port must be"],
  [{ apiKey: "" }, "apiKey must be"],
  [{ apiKey: "two words" }, /^(?!.*two words)/],
  [{ apiKey: [] }, "at least one key"],
  [{ apiKey: ["a", ""] }, "apiKey must be"],
  [{ maxHeldBytes: 2 ** 20 }, "maxHeldBytes must be"],
  [{ host: "" }, "host must be"],
  [{ allowOrigins: ["https://chat.example/"] }, "an allowed origin must be"],
  [{ allowOrigins: ["*"] }, "an allowed origin must be"],
  [{ api_key: "a" }, '"api_key" is unknown'],
])("the options %j are refused before the load", async (options, message) => {
  await expectFailure(
    serve(() => expect.fail("loaded"), options),
    "ERR_ARGUMENT",
    message,
  );
});

test("a port that is taken is refused before the load, and a load that fails frees the port", async () => {
  const { server } = await open(freeModel());
  const port = Number(new URL(server.url).port);
  await expectFailure(
    serve(() => expect.fail("loaded"), { port }),
    "ERR_ARGUMENT",
    "address already in use",
  );
  await server.close();
  async function load() {
    throw new Error(`while loading: ${(await fetch(`${server.url}/health`)).status}`);
  }
  await expect(serve(load, { port })).rejects.toThrow("while loading: 503");
  await open(freeModel(), { port });
});
