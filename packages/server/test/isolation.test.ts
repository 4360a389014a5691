// What one client does must not show to another, nor stop, starve or exhaust the server.
import { once } from "node:events";
import { connect } from "node:net";
import { setImmediate } from "node:timers/promises";
import { loadModel } from "@warpfuse/llm";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { ByteBudget } from "../dist/ByteBudget.js";
import { CHAT, freeModel, HI, heldModel, real } from "./heldModel.ts";
import { open, QWEN_CHAT, user } from "./servers.ts";

const MEBIBYTE = 2 ** 20;
const SMALL_BUDGET = { maxBodyBytes: MEBIBYTE, maxHeldBytes: 4 * MEBIBYTE };
const as = (key) => ({ authorization: `Bearer ${key}` });
const head = (length) => `POST ${CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: ${length}\r\n\r\n`;
const post = (body) => head(JSON.stringify(body).length) + JSON.stringify(body);
const until = (condition) => vi.waitUntil(condition, 30_000);

function connectTo({ url }) {
  const socket = connect(new URL(url).port, "127.0.0.1").on("error", () => {});
  onTestFinished(() => socket.destroy());
  return socket;
}

describe("the prefix cache", () => {
  test("serves a prompt again only under the same key and labels", async () => {
    using model = await loadModel(QWEN_CHAT, { device: "cpu", maxContext: 256 });
    const { call } = await open(model, { apiKey: ["one", "two"] });
    async function cached(key, labels = {}) {
      const body = { messages: user(`4711 ${"x".repeat(70)}`), max_tokens: 1, ...labels };
      return JSON.parse((await call(CHAT, body, as(key))).text).usage.prompt_tokens_details.cached_tokens;
    }
    expect([await cached("one"), await cached("two"), await cached("one", { user: "a" })]).toEqual([0, 0, 0]);
    expect(await cached("one")).toBeGreaterThan(0);
    expect(await cached("one", { user: "a" })).toBeGreaterThan(0);
  });

  test.each([
    [CHAT, HI],
    ["/v1/completions", { prompt: "Hi", max_tokens: 2 }],
  ])("has a scope for each key and each value of each label, in %s", async (path, body) => {
    const { model, jobs, release } = heldModel();
    release();
    const { call } = await open(model, { apiKey: ["one", "two"] });
    const labels = ["user", "safety_identifier", "prompt_cache_key", "cache_salt"];
    const sets = [
      {},
      { user: "a", cache_salt: "b" },
      ...labels.flatMap((it) => ["", "a", "ab"].map((to) => ({ [it]: to }))),
    ];
    for (const key of ["one", "two"]) for (const it of sets) await call(path, { ...body, ...it }, as(key));
    await call(path, { ...body, cache_salt: "b", user: "a" }, { "x-api-key": "one" });
    const scopes = jobs.map((it) => it.cacheScope);
    expect([new Set(scopes).size, scopes.at(-1)]).toEqual([2 * sets.length, scopes[1]]);
  });
});

test.each([
  [{ apiKey: ["one", "two"] }, 2],
  [{}, 1],
])("under %j the model sees %i clients, whatever their labels", async (options, count) => {
  const { model, jobs, release } = heldModel();
  release();
  const { call } = await open(model, options);
  for (const key of ["one", "two"]) for (const user of ["a", "b"]) await call(CHAT, { ...HI, user }, as(key));
  expect(new Set(jobs.map((it) => it.client)).size).toBe(count);
  expect(jobs[0].client).toBe(options.apiKey ? jobs[1].client : "127.0.0.1");
});

test("a key that fills the queue leaves the others their places", async () => {
  const { model, jobs, release } = heldModel();
  const { call } = await open(model, { apiKey: ["one", "two"], maxWaiting: 6 });
  const held = [call(CHAT, { ...HI, n: 6 }, as("one"))];
  await until(() => jobs.length === 6);
  expect(await call(CHAT, HI, as("one"))).toMatchObject({ status: 429 });
  held.push(call(CHAT, { ...HI, n: 2 }, as("two")));
  await until(() => jobs.length === 8);
  expect(await call(CHAT, HI, as("two"))).toMatchObject({ status: 429 });
  release();
  expect((await Promise.all(held)).map(({ status }) => status)).toEqual([200, 200]);
});

test.each([
  ["throws", () => JSON.parse("")],
  ["is rejected", () => Promise.reject(new Error("the disk is full"))],
])("a log that %s stops nothing", async (_, log) => {
  const { call } = await open(freeModel(), { log });
  for (let i = 0; i < 2; i++) expect(await call(CHAT, HI)).toMatchObject({ status: 200 });
});

test("a client that leaves cancels and logs all the requests that it sent on one connection", async () => {
  const { model, jobs, release } = heldModel();
  const { server, lines } = await open(model);
  const socket = connectTo(server).resume();
  socket.write(post(HI) + post({ ...HI, stream: true }) + post(HI));
  await until(() => jobs.length === 3);
  socket.destroy();
  await until(() => lines.length === 3);
  expect(lines.map((it) => it.split(" ")[3])).toEqual(["499", "499", "499"]);
  expect(jobs.map(({ signal }) => signal.aborted)).toEqual([true, true, true]);
  release();
});

test("requests that were sent back to back are answered in order", async () => {
  const socket = connectTo((await open(freeModel())).server);
  socket.write([3, 1].map((it) => post({ ...HI, max_tokens: it })).join("") + post({ ...HI, stream: true }));
  let text = "";
  socket.on("data", (it) => (text += it));
  await until(() => text.includes("[DONE]"));
  expect(text.match(/"completion_tokens":\d/g)).toEqual(['"completion_tokens":3', '"completion_tokens":1']);
});

describe("the budget of bytes", () => {
  test("drops whoever has kept the most waiting longest", () => {
    const now = vi.spyOn(performance, "now").mockReturnValue(0);
    onTestFinished(() => now.mockRestore());
    const budget = new ByteBudget(100);
    const dropped = [];
    function holder(name, bytes, isWaiting) {
      const account = budget.open(({ status }) => dropped.push([name, status]));
      account.setWaiting(isWaiting);
      account.add(bytes);
    }
    holder("running", 40, false);
    holder("stalled", 20, true);
    now.mockReturnValue(5000);
    holder("live", 45, true);
    holder("small", 30, false);
    holder("huge", 60, false);
    expect(dropped).toEqual([
      ["stalled", 429],
      ["live", 429],
      ["huge", 413],
    ]);
    expect(budget.held).toBe(70);
  });

  test("bounds stalled uploads, which cannot keep a new request out", async () => {
    const { server, call, metric } = await open(freeModel(), SMALL_BUDGET);
    const refusals = [];
    const sockets = Array.from({ length: 12 }, () => connectTo(server).once("data", (it) => refusals.push(`${it}`)));
    for (const it of sockets) it.write(head(MEBIBYTE) + " ".repeat(MEBIBYTE - 1));
    await until(() => refusals.length >= 9);
    expect(refusals[0]).toMatch(/^HTTP\/1.1 429 .*retry-after: 1/is);
    expect(await metric("held_bytes")).toBeLessThanOrEqual(4 * MEBIBYTE);
    expect(await call(CHAT, { ...HI, user: "x".repeat(MEBIBYTE / 4) })).toMatchObject({ status: 200 });
    for (const it of sockets) it.destroy();
    await until(async () => (await metric("held_bytes")) < 40_000);
  });

  test("bounds connections that send nothing, and closes the oldest", async () => {
    const { server, call } = await open(freeModel(), { maxBodyBytes: 1000, maxHeldBytes: MEBIBYTE });
    const sockets = [];
    for (let i = 0; i < 80; i++) await once(sockets[sockets.push(connectTo(server).resume()) - 1], "connect");
    expect(await call(CHAT, HI)).toMatchObject({ status: 200 });
    await until(() => sockets[0].closed);
    expect(sockets.at(-1).closed).toBe(false);
  });

  test("counts what a reply keeps before any of it is written", async () => {
    const { call } = await open(freeModel(), SMALL_BUDGET);
    const verbose = { ...HI, logprobs: true, top_logprobs: 20, n: 8, max_tokens: 10 ** 6 };
    expect(await call(CHAT, verbose)).toMatchObject({ status: 413, message: expect.stringContaining("fewer choices") });
    expect(await call(CHAT, { ...verbose, max_tokens: 100 })).toMatchObject({ status: 200 });
  });

  test("counts a prompt's own log probabilities", async () => {
    using model = await loadModel(QWEN_CHAT, { device: "cpu", maxContext: 512 });
    const { call } = await open(model, { maxBodyBytes: 10_000, maxHeldBytes: MEBIBYTE });
    const scoring = { prompt: Array(2).fill(Array(450).fill(300)), echo: true, max_tokens: 0 };
    expect(await call("/v1/completions", { ...scoring, logprobs: 20 })).toMatchObject({ status: 413 });
  });

  test("counts them from the prompt's first chunk", async () => {
    const { call } = await open(heldModel({ holdsPrompts: true }).model, SMALL_BUDGET);
    const scoring = { prompt: Array(2000).fill(300), n: 2, echo: true, max_tokens: 0, logprobs: 20 };
    expect(await call("/v1/completions", scoring)).toMatchObject({ status: 413 });
  });

  test("counts unread answers together", async () => {
    // Every chunk holds the model's name.
    const { send, call, lines, metric } = await open(freeModel(), { ...SMALL_BUDGET, name: "x".repeat(10_000) });
    for (let i = 0; i < 2; i++) await send(CHAT, { ...HI, stream: true, max_tokens: 1400 });
    await until(() => lines.some((it) => it.includes(" 499 ")));
    expect(await metric("held_bytes")).toBeLessThanOrEqual(4 * MEBIBYTE);
    expect(await call(CHAT, HI)).toMatchObject({ status: 200 });
  });
});

describe("the engine's thread", () => {
  test.each([
    [CHAT, { ...HI, logprobs: true, top_logprobs: 20 }, (it) => it.content],
    ["/v1/completions", { prompt: "Hi", logprobs: 20 }, (it) => it.top_logprobs],
  ])("spells a long answer of %s a slice at a time", async (path, body, entriesOf) => {
    const { call } = await open(freeModel());
    const { bytesOf } = real.tokenizer;
    let spelt = 0;
    real.tokenizer.bytesOf = (id) => {
      spelt++;
      return bytesOf.call(real.tokenizer, id);
    };
    onTestFinished(() => delete real.tokenizer.bytesOf);
    let text = "";
    void call(path, { ...body, max_tokens: 6000 }).then((it) => ({ text } = it));
    const turns = [];
    for (; !text; spelt = 0) turns.push(await setImmediate().then(() => spelt));
    expect(entriesOf(JSON.parse(text).choices[0].logprobs)).toHaveLength(6000);
    expect(Math.max(...turns)).toBeLessThan(turns.reduce((a, b) => a + b) / 10);
  });

  test.each([
    ["keys", `{${Array.from({ length: 200_000 }, (_, i) => `"k${i}":1`)}}`],
    ["arrays in its prompt", `{"prompt":[${Array(200_000).fill("[]")}]}`],
    ["strings that end in a backslash", `{"prompt":[${Array(200_000).fill('"\\\\"')}]}`],
  ])("does not parse a body of too many %s", async (_, body) => {
    const { call } = await open(freeModel());
    const parse = vi.spyOn(JSON, "parse");
    onTestFinished(() => parse.mockRestore());
    expect(await call("/v1/completions", body)).toMatchObject({ status: 413 });
    expect(parse.mock.calls.filter(([text]) => text.length > 1000)).toEqual([]);
  });

  test("parses a long damaged body once, and counts no bracket or quote inside a string", async () => {
    const { call } = await open(freeModel());
    expect(await call(CHAT, { ...HI, user: '"[{'.repeat(200_000) })).toMatchObject({ status: 200 });
    const parse = vi.spyOn(JSON, "parse");
    onTestFinished(() => parse.mockRestore());
    const { message } = await call(CHAT, `{"prompt":[${"1,".repeat(200_000)}x]}`);
    expect(message).toMatch(/not valid JSON: .*Unexpected token/);
    expect(parse.mock.calls.filter(([text]) => text.length > 1000).length).toBe(1);
  });
});
