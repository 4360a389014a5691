import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { pathToFileURL } from "node:url";
import { expectFailure, temporaryFolder } from "@warpfuse/testing";
import { expect, onTestFinished, test } from "vitest";
import { dataUrl, pictureFile } from "../../llm/test/pictureChats.ts";
import { seeingModel } from "../../llm/test/text/seeingModel.ts";
import { open, user } from "./servers.ts";

const [WIDE, TALL] = ["wide", "tall"].map(pictureFile);
const chatPart = (url) => ({ type: "image_url", image_url: { url } });
const inputPart = (image_url) => ({ type: "input_image", image_url, detail: "auto" });
const block = (file) => ({
  type: "image",
  source: { type: "base64", media_type: "image/png", data: file.toString("base64") },
});

async function seeingServer(options = {}) {
  const seeing = await seeingModel({ maxPictures: 3 });
  const { call } = await open(seeing.model, options);
  async function ask(path, body) {
    const { status, text } = await call(path, body);
    const json = JSON.parse(text);
    return {
      status,
      json,
      message: json.error?.message,
      prompt: status === 200 && seeing.promptOf(seeing.jobs.at(-1)),
    };
  }
  return { ask, show: (...urls) => ask("/v1/chat/completions", { messages: user(urls.map(chatPart)) }) };
}

/** Serves a picture, and redirects `/to?URL`. It lists what it was asked. */
async function pictureHost() {
  const asked = [];
  const server = createServer(({ url }, answer) => {
    asked.push(url);
    if (url.startsWith("/to?")) answer.writeHead(302, { location: url.slice(4) || url }).end();
    else if (url === "/long") answer.end(Buffer.alloc(2 ** 17));
    else answer.writeHead(url === "/wide.png" ? 200 : 404).end(WIDE);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const host = `127.0.0.1:${server.address().port}`;
  return { asked, host, url: `http://${host}` };
}

test("all three protocols show the model the same pictures, in a message and in a tool's result", async () => {
  const { ask } = await seeingServer();
  const question = { type: "text", text: "What?" };
  const chat = await ask("/v1/chat/completions", {
    messages: [
      ...user([chatPart(dataUrl(WIDE)), question]),
      { role: "assistant", tool_calls: [{ id: "a", function: { name: "look", arguments: "{}" } }] },
      { role: "tool", tool_call_id: "a", content: [chatPart(dataUrl(TALL))] },
    ],
  });
  const response = await ask("/v1/responses", {
    input: [
      ...user([inputPart(dataUrl(WIDE)), question]),
      { type: "function_call", call_id: "a", name: "look", arguments: "{}" },
      { type: "function_call_output", call_id: "a", output: [inputPart(dataUrl(TALL))] },
    ],
  });
  const messages = [
    ...user([block(WIDE), question]),
    { role: "assistant", content: [{ type: "tool_use", id: "a", name: "look", input: {} }] },
    ...user([{ type: "tool_result", tool_use_id: "a", content: [block(TALL)] }]),
  ];
  const message = await ask("/v1/messages", { max_tokens: 4, messages });
  expect(chat.prompt).toMatch(/user\n\[24\]What\?.*look.*tool\n\[15\]/s);
  expect([response.prompt, message.prompt]).toEqual([chat.prompt, chat.prompt]);
  expect((await ask("/v1/messages/count_tokens", { messages })).json.input_tokens).toBe(chat.json.usage.prompt_tokens);
  const next = await ask("/v1/responses", { previous_response_id: response.json.id, input: "And?" });
  expect(next.prompt).toMatch(/\[24\].*\[15\].*And\?/s);
});

test("a damaged picture is a 400 for its request alone", async () => {
  const { show } = await seeingServer();
  const [bad, good] = await Promise.all([WIDE.subarray(0, 900), TALL].map((it) => show(dataUrl(it))));
  expect([bad.status, good.status]).toEqual([400, 200]);
  expect(bad.message).toContain("picture 1 cannot be read");
});

test("by default nothing is fetched, and no file is read", async () => {
  const { asked, url } = await pictureHost();
  const path = `${temporaryFolder()}/wide.png`;
  writeFileSync(path, WIDE);
  const { show } = await seeingServer();
  for (const link of [`${url}/wide.png`, path, pathToFileURL(path).href])
    expect(await show(link)).toMatchObject({ status: 400, message: expect.stringContaining("fetches no pictures") });
  expect(asked).toEqual([]);
});

test("only the operator's hosts are asked, redirects included, and what they send falls under the body's limit", async () => {
  const [allowed, other] = [await pictureHost(), await pictureHost()];
  const { ask, show } = await seeingServer({ allowPictureHosts: [allowed.host], maxBodyBytes: 2 ** 16 });
  const wide = `${allowed.url}/wide.png`;
  expect((await show(wide, wide, `${allowed.url}/to?/wide.png`)).prompt).toContain("[24][24][24]");
  expect(allowed.asked).toEqual(["/wide.png", "/to?/wide.png", "/wide.png"]);
  const messages = user([{ type: "image", source: { type: "url", url: wide } }]);
  expect((await ask("/v1/messages", { max_tokens: 4, messages })).prompt).toContain("[24]");
  for (const [links, status, message] of [
    [[`${other.url}/wide.png`], 400, "only from the hosts"],
    [[`http://${allowed.host}@${other.host}/wide.png`], 400, "only from the hosts"],
    [[`${allowed.url}/to?${other.url}/wide.png`], 400, "one that is not allowed"],
    [[`${allowed.url}/to?`], 400, "redirected over 3 times"],
    [[`${allowed.url}/none`], 400, "answers 404"],
    [[`${allowed.url}/long`], 413, "above the limit"],
    [Array(4).fill(wide), 400, "the limit is 3"],
  ]) {
    expect(await show(...links)).toMatchObject({ status, message: expect.stringContaining(message) });
  }
  expect(other.asked).toEqual([]);
});

test.each(["https://cdn.example", "*.example", "cdn.example/a", ""])("%j is no host", async (host) => {
  await expectFailure(seeingServer({ allowPictureHosts: [host] }), "ERR_ARGUMENT", "a host alone");
});
