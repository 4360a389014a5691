import { expect, test } from "vitest";
import { inProcess } from "./inProcess.ts";

test.each([
  ["run geluCat in -o a --output b", "--output a and --output b"],
  ["run geluCat in -o a --options {} --options []", "--options {} and --options []"],
  ["quantize in -o a --rotate 64 --rotate 256", "--rotate 64 and --rotate 256"],
  ["demo --device cuda --device cpu", "--device cuda and --device cpu"],
  ["chat ./model --seed 1 --seed 2", "--seed 1 and --seed 2"],
  ["chat ./model --thinking --no-thinking", "--thinking and --no-thinking"],
])("`%s` is refused", async (line, words) => {
  const stderr = `warpfuse: ${words} cannot both be obeyed; give one\n`;
  expect(await inProcess(line.split(" "))).toMatchObject({ status: 2, stdout: "", stderr });
});

test("a flag may repeat its value", async () => {
  const { stderr } = await inProcess("generate ./absent Hi --json --json --seed 1 --seed 1".split(" "));
  expect(stderr).toContain("no such folder");
});
