// The image routes' protocol and queue, on a pipeline that only pretends.
import { WarpfuseError } from "@warpfuse/core";
import { describe, expect, test } from "vitest";
import { damagedFiles, someMutations } from "../../core/test/mutations.ts";
import { serve } from "../dist/index.js";
import { heldPipeline, png } from "./heldPipeline.ts";
import { open } from "./servers.ts";

const GENERATIONS = "/v1/images/generations";
const EDITS = "/v1/images/edits";
const CAT = { prompt: "A cat" };
const LORAS = { sketch: "/loras/a.safetensors", oil: "/loras/b.safetensors" };
const FORM = { "content-type": "multipart/form-data; boundary=edge" };

/** As .NET writes one: without quotes, and here without file names. */
function formOf(parts) {
  const pieces = parts.flatMap(([name, it]) => [
    `--edge\r\nContent-Disposition: form-data; name=${name}\r\n\r\n`,
    it,
    "\r\n",
  ]);
  return Buffer.concat([...pieces, "--edge--"].map((it) => Buffer.from(it)));
}

async function openHeld(options = {}, traits = {}) {
  const held = heldPipeline(traits);
  return { ...held, ...(await open(held.pipeline, { loras: LORAS, ...options })) };
}
const openFree = (options = {}, traits = {}) => openHeld(options, { isHeld: false, ...traits });

describe("fields", () => {
  test("reach the pipeline, with LoRAs in the operator's order", async () => {
    const { client, jobs, encodings } = await openFree({ metadata: false });
    const harmless = { quality: "auto", background: "opaque", response_format: "b64_json", user: "ann", style: null };
    const output = { output_format: "jpeg", output_compression: 60 };
    const loras = { oil: 0.5, sketch: -1 };
    await client.images.generate({ ...CAT, ...harmless, ...output, size: "64x32", guidance_scale: 2, loras });
    expect(jobs).toMatchObject([{ ...CAT, width: 64, height: 32, guidance: 2 }]);
    expect(jobs[0].loras).toEqual([
      { path: LORAS.sketch, strength: -1 },
      { path: LORAS.oil, strength: 0.5 },
    ]);
    expect(encodings).toEqual([["jpeg", { quality: 60, metadata: false }]]);
    expect((await client.models.list()).data).toMatchObject([{ loras: ["sketch", "oil"] }]);
  });

  test("that cannot be obeyed are refused by name", async () => {
    const { call, jobs } = await openFree({ maxPixels: 512 * 512, maxSteps: 10 }, { channels: 4 });
    for (const wrong of [
      { prompt: null },
      { n: 11 },
      { size: "1024x512" },
      { size: "auto" },
      { size: "big" },
      { num_inference_steps: 11 },
      { seed: -1 },
      { quality: "hd" },
      { style: "vivid" },
      { background: "opaque" },
      { background: "transparent" },
      { response_format: "url" },
      { output_format: "gif" },
      { partial_images: 2 },
      { loras: { [LORAS.sketch]: 1 } },
      { loras: { constructor: 1 } },
      { loras: { sketch: "much" } },
      { loras: [{ path: LORAS.sketch }] },
      { image: "/pictures/cat.png" },
      { mask: "/pictures/mask.png" },
    ]) {
      const answer = await call(GENERATIONS, { ...CAT, size: "64x64", ...wrong });
      expect(answer).toMatchObject({ status: 400, param: Object.keys(wrong)[0] });
    }
    expect(await call(GENERATIONS, { ...CAT, model: "other" })).toMatchObject({ status: 404, param: "model" });
    expect(await call("/v1/chat/completions", {})).toMatchObject({ status: 404, text: expect.stringContaining(EDITS) });
    expect(jobs).toEqual([]);
  });
});

describe("a form", () => {
  const PARTS = [
    ["prompt", "12"],
    ["image", png("a")],
  ];

  test("holds several images in order, a mask, and values as text", async () => {
    const { call, jobs } = await openFree();
    const more = { '"image[]"': png("b"), mask: png("m"), seed: "5", stream: "False", loras: '{"oil": 2}' };
    const form = formOf([...PARTS, ...Object.entries(more), ["negative_prompt", "naïve\r\nart"]]);
    expect((await call(EDITS, form, FORM)).status).toBe(200);
    expect(jobs).toMatchObject([{ prompt: "12", negativePrompt: "naïve\nart", seed: 5, loras: [{ strength: 2 }] }]);
    expect(jobs).toMatchObject([{ image: [png("a"), png("b")], mask: png("m"), repaint: "transparent" }]);
  });

  test("that is wrong, broken or too large is refused", async () => {
    const { call, jobs } = await openFree({ maxBodyBytes: 20_000 });
    const whole = formOf(PARTS);
    const plus = (...part) => formOf([...PARTS, part]);
    for (const [body, headers, status, words] of [
      [CAT, {}, 415, "multipart/form-data"],
      [whole, { "content-type": "multipart/form-data" }, 400, "cannot be read"],
      [whole.subarray(0, -12), FORM, 400, "cannot be read"],
      [Buffer.from("no form"), FORM, 400, "cannot be read"],
      [formOf([PARTS[0]]), FORM, 400, "image is missing"],
      [plus("prompt", "again"), FORM, 400, "prompt is given twice"],
      [formOf([PARTS[0], ['"image[1]"', png()], ['"image[0]"', png()]]), FORM, 400, "image[0] comes after image[1]"],
      [plus("n", "two"), FORM, 400, 'n is "two"'],
      [plus("__proto__", "1"), FORM, 400, "is not a field"],
      [plus("markup", png()), FORM, 400, "markup is not text"],
      [plus("image", "/pictures/cat.png"), FORM, 400, "image must be a PNG, JPEG or WebP"],
      [plus("mask", "<svg/>"), FORM, 400, "mask must be a PNG, JPEG or WebP"],
      [formOf(Array(101).fill(PARTS[1])), FORM, 413, "over 100 parts"],
      [plus("mask", png("m".repeat(20_000))), FORM, 413, "limit of 20000 bytes"],
    ]) {
      expect(await call(EDITS, body, headers)).toMatchObject({ status, message: expect.stringContaining(words) });
    }
    expect(jobs).toEqual([]);
  });
});

describe("the queue", () => {
  const as = (key) => ({ authorization: `Bearer ${key}` });

  test("counts each picture, refuses past its limit, and gives the keys turns", async () => {
    const { call, jobs, release } = await openHeld({ apiKey: ["a", "b"], maxWaiting: 7 });
    const waiting = async () => (await call("/metrics", undefined, as("a"))).text.match(/^\w+_waiting (\d+)/m)[1];
    const answers = [];
    for (const [key, prompt, n, count] of [
      ["a", "first", 1, "0"],
      ["a", "second", 5, "5"],
      ["b", "third", 1, "6"],
    ]) {
      answers.push(call(GENERATIONS, { prompt, n }, as(key)));
      await expect.poll(async () => jobs.length > 0 && waiting()).toBe(count);
    }
    expect((await call(GENERATIONS, CAT, as("a"))).status).toBe(429);
    expect((await call(GENERATIONS, CAT, as("c"))).status).toBe(401);
    release();
    expect((await Promise.all(answers)).map((it) => it.status)).toEqual([200, 200, 200]);
    expect(jobs.map((it) => it.prompt)).toEqual(["first", "third", "second"]);
  });

  test("a client that leaves stops its steps, or never starts them", async () => {
    const { client, jobs, lines, release, metric } = await openHeld();
    const leavers = [new AbortController(), new AbortController()];
    for (const [i, { signal }] of leavers.entries()) {
      client.images.generate(CAT, { signal }).catch(() => {});
      await expect
        .poll(async () => (await metric("requests_running")) + (await metric("requests_waiting")))
        .toBe(i + 1);
    }
    leavers[1].abort();
    await expect.poll(() => metric("requests_waiting")).toBe(0);
    leavers[0].abort();
    await expect.poll(() => metric("requests_running")).toBe(0);
    const steps = await metric("denoising_steps_total");
    release();
    await client.images.generate(CAT);
    expect([jobs.length, await metric("denoising_steps_total"), await metric("pictures_total")]).toEqual([
      2,
      steps + 1,
      1,
    ]);
    expect(lines.join("\n")).toMatch(/ 499 total.*\n.* 499 pictures=0 steps=\d+ .*\n.* 200 pictures=1 steps=1 queued=/);
  });

  test("closing lets running and waiting pictures finish, and refuses new ones", async () => {
    const { server, call, release, metric, jobs } = await openHeld();
    const answers = [call(GENERATIONS, CAT), call(GENERATIONS, CAT)];
    await expect.poll(async () => jobs.length + (await metric("requests_waiting"))).toBe(2);
    void server.close();
    await expect.poll(async () => (await call("/health")).status).toBe(503);
    expect((await call(GENERATIONS, CAT)).status).toBe(503);
    release();
    expect((await Promise.all(answers)).map((it) => it.status)).toEqual([200, 200]);
    await server.closed;
  });

  test("a GPU's fault ends a stream with an error, and stops the server", async () => {
    const { server, client, fail } = await openFree();
    const fault = new WarpfuseError("ERR_CUDA", "an illegal address");
    fail(fault);
    const events = (await client.images.generate({ ...CAT, n: 2, stream: true }))[Symbol.asyncIterator]();
    expect((await events.next()).value.type).toBe("image_generation.completed");
    await expect(events.next()).rejects.toThrow("an illegal address");
    await expect(server.closed).rejects.toBe(fault);
  });
});

test("a damaged body or form is answered, or refused in a few words", async () => {
  const { call } = await openFree();
  const body = { ...CAT, size: "64x32", n: 1, seed: 1, loras: { oil: 1 }, output_format: "webp", stream: false };
  const form = formOf([
    ["prompt", "A cat"],
    ["n", "1"],
    ["loras[oil]", "1"],
    ["image[]", png()],
    ["mask", png()],
  ]);
  const answers = [];
  for (const { text } of someMutations(body, 100)) answers.push(await call(GENERATIONS, text));
  for (const bytes of damagedFiles(form, 200)) answers.push(await call(EDITS, bytes, FORM));
  expect(answers.filter((it) => it.status !== 200 && !(it.status === 400 && it.message.length < 1000))).toEqual([]);
  expect(new Set(answers.slice(100).map((it) => it.status)).size).toBe(2);
});

test("large pictures are streamed whole, and count against the budget", async () => {
  const fileBytes = 13 * 2 ** 20 + 1;
  const { call } = await openFree({ maxHeldBytes: 2 * fileBytes }, { fileBytes });
  const { text } = await call(GENERATIONS, { ...CAT, stream: true });
  const { b64_json } = JSON.parse(text.slice(text.indexOf("{")));
  expect(Buffer.from(b64_json, "base64").equals(Buffer.alloc(fileBytes, 1))).toBe(true);
  expect(await call(GENERATIONS, { ...CAT, n: 2 })).toMatchObject({ status: 413 });
});

test.each([
  [{ loras: ["a.safetensors"] }, "an object of names and paths"],
  [{ loras: { "../a": "a.safetensors" } }, "a LoRA's name"],
  [{ maxPixels: 0 }, "maxPixels"],
  [{ maxSteps: 5 }, "maxSteps is for image models"],
])("serve refuses %j", async (options, words) => {
  await expect(serve({ stream() {} }, { port: 0, ...options })).rejects.toThrow(words);
});
