import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { openCase } from "../../diffusion/test/folders.ts";
import { warpfuse } from "./warpfuse.ts";

vi.setConfig({ testTimeout: 120_000 });

const SMALL = ["--width", "32", "--height", "16", "--steps", "2"];

test("image shows its progress, and the seed that it prints repeats the picture", async () => {
  const { folder } = await openCase("flux-prompt");
  const image = (...flags) => warpfuse(["image", ".", "A red cat", ...SMALL, ...flags], { cwd: folder });
  const { status, stdout, stderr } = image("-o", "first.png");
  expect([status, stderr]).toEqual([0, expect.stringMatching(/^(Loading .*\n){3}Step 1 of 2\nStep 2 of 2\n$/)]);
  const [, seed] = stdout.match(
    /^first.png: 32 x 16, seed (\d+)\nLoaded in [\d.]+ s; made in [\d.]+ s, \d+ ms a step\n$/,
  );
  image("-o", "second.png", "--seed", seed);
  expect(readFileSync(join(folder, "second.png"))).toEqual(readFileSync(join(folder, "first.png")));
});

test("image edits, and refuses a slip before it loads anything", async () => {
  const { folder, request } = await openCase("longcat-edit-prompt");
  writeFileSync(join(folder, "in.png"), request.image);
  writeFileSync(join(folder, "kept.png"), "", { mode: 0o444 });
  const edit = (...flags) => warpfuse(["image", ".", "Make it blue", ...flags], { cwd: folder });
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
    [["-o", "in.png", "--image", "./in.png"], "would replace the image"],
    [["-o", "out.png", "--height", "1080"], "a multiple of 16, up to 4096; try 1072 or 1088"],
    [["-o", "out.png", "--width", "5000"], "try 4096."],
    [["-o", "out.png", "--quantize", "int4"], "quantize must be"],
  ]) {
    const { status, stderr } = edit(...flags);
    expect([status > 0, stderr.includes("Loading"), stderr]).toEqual([true, false, expect.stringContaining(message)]);
  }
  expect(edit("-o", "out.jpg", "--image", "in.png", "--guidance", "1", ...SMALL).status).toBe(0);
  expect(existsSync(join(folder, "out.jpg"))).toBe(true);
});
