import { execFile } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { cpu, expectFailure, temporaryFolder } from "@warpfuse/testing";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { autotune, defineOp, H100, RTX_4090 } from "../dist/index.js";
import { cachePath, writeTuned } from "../dist/op/tuningCache.js";

let folder: string;
beforeEach(() => {
  folder = temporaryFolder();
  vi.stubEnv("WARPFUSE_CACHE_DIR", folder);
});
afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

const keyFor = (size, more = {}) => ({
  op: "toy",
  version: 1,
  gpu: H100.name,
  problem: { size, dtype: "float32" },
  ...more,
});

/** Its plan refuses a tile above the size. */
function toy() {
  const table = pathToFileURL(join(temporaryFolder(), "tuned.json"));
  const rows = [
    [100, 2],
    [1000, 3],
  ].map(([size, tile]) => ({ ...keyFor(size), config: { tile } }));
  writeFileSync(table, JSON.stringify({ rows, otherCards: { "NVIDIA H200": [{ ...rows[0], config: { tile: 4 } }] } }));
  const op = defineOp({
    name: "toy",
    inputs: { x: { dtypes: ["float32", "float16"] } },
    options: {},
    knobs: { tile: { description: "", values: [1, 2, 3, 4, 500] }, splits: { description: "", values: [1, 2] } },
    tuning: { version: 1, knobs: ["tile"], table, problem: ({ x }) => ({ size: x.shape[0], dtype: x.dtype }) },
    check: ({ x }) => ({ out: x }),
    plan: ({ inputs: { x }, config: { tile = 1, splits = 1 } }) => ({
      name: "toy",
      reason: "",
      config: { tile: Math.min(tile, x.shape[0]), splits },
      launches: [],
    }),
    reference: ({ inputs, results }) => results.out.write(inputs.x.read()),
  });
  const choice = (size, { target = H100, dtype = "float32", config } = {}) => {
    const plan = op.planFor(target, { x: { dtype, shape: [size] } }, { config });
    return `${plan.source} ${plan.config.tile}`;
  };
  return { op, choice };
}

test("explicit beats the cache, which beats the nearest row of the table, which beats the heuristic", async () => {
  const { choice } = toy();
  expect([300, 400, 20_000].map((size) => choice(size))).toEqual(["table 2", "table 3", "heuristic 1"]);
  expect([choice(100, { dtype: "float16" }), choice(100, { target: RTX_4090 })]).toEqual([
    "heuristic 1",
    "heuristic 1",
  ]);
  await writeTuned(keyFor(100), { tile: 4 });
  expect([choice(100), choice(101), choice(100, { config: { splits: 2 } })]).toEqual(["cache 4", "table 2", "cache 4"]);
  expect(choice(100, { config: { tile: 3 } })).toBe("explicit 3");
});

test("a card with rows of its own takes those, and any other Hopper card the H100's", () => {
  const on = (name) => toy().choice(100, { target: { ...H100, name } });
  expect([on("NVIDIA H200"), on("NVIDIA H100 PCIe")]).toEqual(["table 4", "table 2"]);
});

test("results for another GPU or kernel version, or that the plan refuses, are passed over", async () => {
  await writeTuned(keyFor(100, { gpu: "NVIDIA H200" }), { tile: 4 });
  await writeTuned(keyFor(100, { version: 2 }), { tile: 4 });
  await writeTuned(keyFor(101), { tile: 500 });
  expect([100, 101].map((size) => toy().choice(size))).toEqual(["table 2", "table 2"]);
});

test("a file of format 1 is found and read", () => {
  const text =
    '{"format":1,"key":{"op":"toy","version":1,"gpu":"NVIDIA H100 80GB HBM3","problem":{"dtype":"float32","size":7}},"config":{"tile":4}}';
  writeFileSync(join(folder, "toy-a7ba0ad1f5ae96ce.json"), text);
  expect(toy().choice(7)).toBe("cache 4");
});

test.each([
  ["cut short", (text) => text.slice(0, 40)],
  ["of a later format", (text) => text.replace('"format": 1', '"format": 2')],
  ["for another call", (text) => text.replace("100", "101")],
  ["with an unknown value", (text) => text.replace('"tile": 4', '"tile": 9')],
  ["with a knob that is not tuned", (text) => text.replace('"tile": 4', '"splits": 2')],
  ["that is huge", (text) => text.padEnd(1e5)],
])("a file %s gets one warning and is not trusted", async (_, damage) => {
  const warning = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  await writeTuned(keyFor(100), { tile: 4 });
  writeFileSync(cachePath(keyFor(100)), damage(readFileSync(cachePath(keyFor(100)), "utf8")));
  expect([toy().choice(100), toy().choice(100)]).toEqual(["table 2", "table 2"]);
  expect(warning.mock.calls).toEqual([[expect.stringContaining("Ignoring the tuning result"), "WarpfuseWarning"]]);
});

test("processes that write at once lose nothing", async () => {
  const writer = (first) => `
    import { writeTuned } from "${new URL("../dist/op/tuningCache.js", import.meta.url)}";
    for (let size = ${first}; size < ${first} + 30; size++) {
      await writeTuned({ ...${JSON.stringify(keyFor(0))}, problem: { size, dtype: "float32" } }, { tile: 4 });
    }`;
  await Promise.all(
    [10, 20].map((first) => promisify(execFile)(process.execPath, ["--input-type=module", "--eval", writer(first)])),
  );
  const { choice } = toy();
  for (let size = 10; size < 50; size++) expect(choice(size)).toBe("cache 4");
  expect(readdirSync(folder)).toHaveLength(40);
});

test("autotune runs the function once, has nothing to tune on the CPU, and refuses to start in a capture", async () => {
  const { op } = toy();
  const step = vi.fn(() => op({ x: cpu.tensor([5], [1], "float32") }));
  const { result, rows } = await autotune(step);
  expect([...(await result.toArray()), rows, step.mock.calls.length]).toEqual([5, [], 1]);
  const [inCapture] = cpu.capture(() => [autotune(step)]).result;
  await expectFailure(inCapture, "ERR_CAPTURE", "autotune: tuning cannot be part of a captured graph");
  await expectFailure(autotune(step, { forced: true }), "ERR_ARGUMENT", '"forced" is unknown');
});
