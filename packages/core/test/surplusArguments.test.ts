import { join } from "node:path";
import { cpu, expectFailure, temporaryFolder } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { autotune, device, eager, graphed, listTensors, loadTensors, saveTensors, scope } from "../dist/index.js";

const x = cpu.tensor([1, 2], [2], "float32");

test.each([
  ["zeros: takes 2 arguments, but argument 3", () => cpu.zeros([2], "float32", { device: "cuda" })],
  ['to: takes 1 argument, but argument 2 is "float16"', () => x.to("cpu", "float16")],
  ["fill: takes 1", () => x.fill(0, 1)],
  ["write: takes 1", () => x.write([3, 4], 1)],
  ["narrow: takes 3", () => x.narrow(0, 0, 1, 2)],
  ["clone: takes no arguments", () => x.clone({ out: x })],
  ["toArray: takes no", () => x.toArray("float64")],
  ["replay: takes no", () => cpu.capture(() => x.clone()).replay({ x })],
  ["run: takes 1", () => cpu.stream().run(() => {}, x)],
  ["scope: takes 1", () => scope(() => {}, { keep: [x] })],
  ["eager: takes 1", () => eager(() => {}, x)],
  ["graphed: takes 2", () => graphed(() => {}, {}, x)],
  ['write "cuda:1"', () => device("cuda", 1)],
  ["options must be an object such as { seed }", () => cpu.randn([2], "float32", new Map([["seed", 1]]))],
])("a call is refused with: %s", async (message, call) => {
  expectFailure(call, "ERR_ARGUMENT", message);
  expect([...(await x.toArray())]).toEqual([1, 2]);
});

test("an async function rejects a surplus argument, and options that were not awaited", async () => {
  const path = join(temporaryFolder(), "x.safetensors");
  await saveTensors(path, { x });
  await expectFailure(saveTensors(path, {}, {}, { append: true }), "ERR_ARGUMENT", "argument 4");
  await expectFailure(loadTensors(path, {}, cpu), "ERR_ARGUMENT", "argument 3");
  await expectFailure(loadTensors(path, Promise.resolve({})), "ERR_ARGUMENT", "must be an object such as");
  await expectFailure(listTensors(path, undefined, {}), "ERR_ARGUMENT", "argument 3");
  await expectFailure(autotune(Date.now, {}, { force: true }), "ERR_ARGUMENT", "argument 3");
});

test("what a loop adds to its callback's arguments is no surplus, nor is undefined", () => {
  expect([["cpu"].map(device), Array.from(["cpu", "cpu"], device), [device("cpu", undefined)]].flat()).toEqual([
    cpu,
    cpu,
    cpu,
    cpu,
  ]);
  expect(["int8", "int32"].map(x.cast, x).map((it) => it.dtype)).toEqual(["int8", "int32"]);
  let calls = 0;
  new Set([() => calls++]).forEach(scope);
  expect(calls).toBe(1);
});
