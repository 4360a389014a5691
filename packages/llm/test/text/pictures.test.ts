import { execFileSync } from "node:child_process";
import { expectFailure } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { DecodedPictures } from "../../dist/pictures/DecodedPictures.js";
import { QWEN_CHAT } from "../folders.ts";
import { dataUrl, pictureFile, picturePart } from "../pictureChats.ts";
import { seeingModel } from "./seeingModel.ts";

const [WIDE, TALL, LARGE] = ["wide", "tall", "large"].map(pictureFile);
const user = (...content) => ({ role: "user", content: content.map((it) => (it.type ? it : picturePart(it))) });
const text = (text) => ({ type: "text", text });
const gridsOf = ({ pictures }) => pictures.map(({ grid }) => `${grid.columns} x ${grid.rows}`);

test("pictures take their places among the texts, and those of results follow the order of the calls", async () => {
  const { model, jobs, promptOf } = await seeingModel();
  const calls = ["a", "b"].map((id) => ({ id, function: { name: id } }));
  const result = (id, file) => ({ ...user(file), role: "tool", tool_call_id: id });
  const messages = [
    user(text("1"), dataUrl(WIDE), text("<|image_"), text("pad|>")),
    { role: "assistant", tool_calls: calls },
    result("b", LARGE),
    result("a", TALL),
  ];
  await model.generate({ messages });
  expect(promptOf(jobs[0])).toMatch(/^.*user\n1\[24\]<\|image_pad\|>.*tool\n\[15\].*tool\n\[28\]/s);
  expect(gridsOf(jobs[0])).toEqual(["6 x 4", "3 x 5", "7 x 4"]);
  for (const { first } of jobs[0].pictures) expect(jobs[0].prompt.slice(first - 1, first + 1)).toEqual([436, 437]);
  expect(await model.countTokens({ messages })).toBe(jobs[0].prompt.length);
});

test("a file is the same picture however its URL is written, but not in another scope", async () => {
  const { model, jobs } = await seeingModel();
  const base64 = WIDE.toString("base64");
  const urls = [
    `DATA:image/jpeg;name=a.jpg;BASE64,${base64.replace(/.{76}/g, "$&\r\n")}`,
    `data:;base64,${encodeURIComponent(base64)}`,
    `data:image/png;base64,${WIDE.toString("base64url")}`,
  ];
  await model.generate({ messages: [user(WIDE, ...urls, { type: "image_url", image_url: dataUrl(WIDE) })] });
  await model.generate({ messages: [user(WIDE)], cacheScope: "other" });
  expect(new Set(jobs[0].pictures.map((it) => it.key)).size).toBe(1);
  expect(jobs[1].pictures[0].key).not.toBe(jobs[0].pictures[0].key);
});

test("long files that differ in their last byte alone have different keys", async () => {
  const { model, jobs } = await seeingModel();
  await model.generate({
    messages: [user(...[0, 1].map((last) => Buffer.concat([WIDE, Buffer.alloc(2 ** 19), Buffer.of(last)])))],
  });
  expect(jobs[0].pictures[0].key).not.toBe(jobs[0].pictures[1].key);
});

test("low detail is the area of 512 x 512 pixels", async () => {
  const { model, jobs } = await seeingModel({ least: 2 ** 19, most: 2 ** 20, maxContext: 2000 });
  await model.generate({ messages: [user(WIDE, { type: "image_url", image_url: { url: WIDE, detail: "low" } })] });
  expect(gridsOf(jobs[0])).toEqual(["28 x 19", "20 x 14"]);
});

test("a picture's characters do not count as the prompt's", async () => {
  const { model, jobs } = await seeingModel();
  await model.generate({ messages: [user(dataUrl(Buffer.concat([WIDE, Buffer.alloc(2 ** 20)])))] });
  expect(gridsOf(jobs[0])).toEqual(["6 x 4"]);
  await expectFailure(
    model.generate({ messages: [user(text(`data:${"a".repeat(2 ** 20)}`))] }),
    "ERR_ARGUMENT",
    "characters",
  );
});

const CUT = LARGE.subarray(0, LARGE.length / 2);

test.each([
  [[WIDE, CUT], {}, "picture 2 cannot be read"],
  [[new Uint8Array(0)], {}, "picture 1 cannot be read: it is empty"],
  [[Buffer.from("<svg/>")], {}, "an SVG"],
  [["data:video/mp4;base64,AAAAGGZ0eXBtcDQy"], {}, "a video file"],
  [["photo.png"], {}, 'picture 1 must be a data: URL in base64, or a file\'s bytes, but is "photo.png"'],
  [[{ type: "video_url" }], {}, "video is not supported"],
  [[{ type: "image_url" }], {}, "content[0].image_url"],
  [[{ type: "text", text: "?", image_url: { url: WIDE } }], {}, "image_url needs a part of its own"],
  [[{ type: "image_url", text: "?", image_url: { url: WIDE } }], {}, "text needs a part of its own"],
  [[{ type: "image_url", image_url: { url: WIDE }, detail: "low" }], {}, "it belongs inside image_url"],
  [[{ type: "image_url", image_url: { url: WIDE }, max_pixels: 4096 }], {}, "max_pixels"],
  [[{ type: "image_url", image_url: { url: WIDE, min_pixels: 4096 } }], {}, "min_pixels"],
  [[WIDE, WIDE], { maxPictures: 1 }, "2 pictures; the limit is 1"],
  [[dataUrl(WIDE)], { maxBytes: 1000 }, "above the limit of 1000 bytes"],
  // The limits go by the header, so the damage behind it is not reached.
  [[CUT], { maxPixels: 69_299 }, "330 x 210 pixels; the limit is 69299"],
  [[CUT], { maxContext: 30 }, "the context (maxContext) holds 30"],
  [[WIDE], { chatTemplate: "{{ messages | length }}" }, "has a place for 0 of these 1 pictures"],
])("request %# is refused before it reaches the engine", async (parts, options, message) => {
  const { model, jobs } = await seeingModel(options);
  await expectFailure(model.generate({ messages: [user(...parts)] }), "ERR_ARGUMENT", message);
  expect(jobs).toEqual([]);
});

test("requests wait while others hold too many pixels, and one that leaves holds up nobody", async () => {
  const file = (key) => ({
    key,
    bytes: WIDE,
    size: { width: 32, height: 32 },
    first: 0,
    grid: { rows: 1, columns: 1 },
  });
  const decoded = new DecodedPictures(4000);
  const [staying, leaving] = [new AbortController(), new AbortController()];
  const held = await decoded.hold([file("a")], staying.signal);
  const shared = await decoded.hold([file("a")], staying.signal);
  expect(shared.pictures[0].pixels).toBe(held.pictures[0].pixels);
  const order = [];
  const left = decoded.hold([file("b")], leaving.signal).catch(() => order.push("left"));
  const next = decoded.hold([file("c"), file("d")], staying.signal).then(() => order.push("next"));
  held[Symbol.dispose]();
  await new Promise((resolve) => setTimeout(resolve, 50));
  leaving.abort();
  await left;
  expect(order).toEqual(["left"]);
  shared[Symbol.dispose]();
  await next;
});

test("a program that sends only text does not load sharp [process]", () => {
  const program = `
    import { loadModel } from "${new URL("../../dist/index.js", import.meta.url)}";
    const model = await loadModel(${JSON.stringify(QWEN_CHAT)}, { device: "cpu", maxContext: 64, maxRequests: 1 });
    await model.generate({ prompt: "a", maxTokens: 1 });
    model.dispose();
    console.log(process.report.getReport().sharedObjects.join());`;
  const libraries = String(execFileSync(process.execPath, ["--input-type=module", "-e", program]));
  expect(libraries).toMatch(/libc/);
  expect(libraries).not.toMatch(/vips/);
});
