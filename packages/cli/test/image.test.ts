import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { saveTensors } from "@warpfuse/core";
import { cpu } from "@warpfuse/testing";
import { expect, test, vi } from "vitest";
import { openCase } from "../../diffusion/test/folders.ts";
import { loraChoice } from "../dist/loraChoice.js";
import { inProcess } from "./inProcess.ts";
import { warpfuse } from "./warpfuse.ts";

vi.setConfig({ testTimeout: 120_000 });

const SMALL = ["--width", "32", "--height", "16", "--steps", "2"];

test("image shows its progress, and the seed that it prints repeats the picture", async () => {
  const { folder } = await openCase("flux-prompt");
  const args = ["image", ".", "A red cat", ...SMALL];
  const image = (...flags) => inProcess([...args, ...flags], { cwd: folder });
  const { status, stdout, stderr } = warpfuse([...args, "-o", "first.png"], { cwd: folder });
  expect([status, stderr]).toEqual([0, expect.stringMatching(/^(Loading .*\n){3}Step 1 of 2\nStep 2 of 2\n$/)]);
  const [, seed] = stdout.match(
    /^first.png: 32 x 16, seed (\d+)\nLoaded in [\d.]+ s; made in [\d.]+ s, \d+ ms a step\n$/,
  );
  expect((await image("-o", "next.png", "--seed", `${seed - 1}`, "--count", "2")).stdout).toMatch(
    new RegExp(`^next-1.png: .* seed ${seed - 1}\nnext-2.png: .* seed ${seed}\n`),
  );
  expect(readFileSync(join(folder, "next-2.png"))).toEqual(readFileSync(join(folder, "first.png")));
});

test("image repaints with LoRAs, and its file says so unless told not to", async () => {
  const { folder } = await openCase("flux-prompt");
  for (const name of ["a", "b"])
    await saveTensors(join(folder, `${name}.safetensors`), { "proj_out.diff_b": cpu.zeros([64], "float32") });
  const image = (...flags) => inProcess(["image", ".", "A red cat", ...SMALL, ...flags], { cwd: folder });
  expect((await image("-o", "in.png", "--no-metadata", "--seed", "1")).status).toBe(0);
  const loras = ["--lora", "a.safetensors:-0.5", "--lora", "b.safetensors"];
  const { stderr } = await image(
    "-o",
    "out.jpg",
    "--image",
    "in.png",
    "--mask",
    "in.png",
    "--strength",
    "0.5",
    ...loras,
  );
  expect(stderr).toMatch(/\nStep 1 of 1\n$/);
  expect(readFileSync(join(folder, "in.png"), "latin1")).not.toContain("XML:com.adobe.xmp");
  expect(readFileSync(join(folder, "out.jpg"), "latin1")).toContain(
    '"strength":0.5,"loras":[{"name":"a.safetensors","strength":-0.5},{"name":"b.safetensors","strength":1}]',
  );
});

test("a LoRA's strength follows its last colon", () => {
  const file = import.meta.filename;
  expect(["a:b:.5", "C:\\a.safetensors"].map(loraChoice)).toEqual([
    { path: "a:b", strength: 0.5 },
    { path: "C:\\a.safetensors" },
  ]);
  for (const ending of [":0,8", ":"]) expect(() => loraChoice(file + ending)).toThrow("must be a number");
});

test("image edits, and refuses a slip before it loads anything", async () => {
  const { folder, request } = await openCase("longcat-edit-prompt");
  writeFileSync(join(folder, "in.png"), request.image);
  writeFileSync(join(folder, "kept.png"), "", { mode: 0o444 });
  const edit = (...flags) => inProcess(["image", ".", "Make it blue", ...flags], { cwd: folder });
  for (const [flags, message] of [
    [["-o", "out.gif"], "ends in .png"],
    [["-o", "absent/out.png"], "cannot write in absent: no such file"],
    [["-o", "in.png/out.png"], "not a directory"],
    [["-o", "out.png/"], "names a folder"],
    [["-o", `${"a".repeat(300)}.png`], "name too long"],
    [["-o", "kept.png"], "is read-only"],
    [["-o", "out.png", "--image", "absent.png"], 'the image "absent.png" cannot be read'],
    [["-o", "out.png"], "needs an image"],
    [["-o", "out.png", "--image", "in.png", "--guidance", "0.5"], "guidance must be at least 1"],
    [["-o", "out.png", "--image", "in.png", "--image", "in.png"], "takes one image, but got 2"],
    [["-o", "in.png", "--image", "./in.png"], "would replace the image"],
    [["-o", "out.png", "--image", "in.png", "--lora", "absent:0.5"], "absent: no such file"],
    [["-o", "out.png", "--height", "1080"], "a multiple of 16, up to 4096; try 1072 or 1088"],
    [["-o", "out.png", "--width", "5000"], "try 4096."],
    [["-o", "out.png", "--quantize", "int4"], "quantize must be"],
  ]) {
    const { status, stderr } = await edit(...flags);
    expect([status > 0, stderr.includes("Loading"), stderr]).toEqual([true, false, expect.stringContaining(message)]);
  }
  expect((await edit("-o", "out.jpg", "--image", "in.png", "--guidance", "1", ...SMALL)).status).toBe(0);
  expect(existsSync(join(folder, "out.jpg"))).toBe(true);
});
