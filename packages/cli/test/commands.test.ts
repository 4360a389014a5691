import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { loadTensors, saveTensors } from "@warpfuse/core";
import { geluCat } from "@warpfuse/gelu-cat";
import { silu } from "@warpfuse/ops";
import { cpu, describeDevices, describeGpu, expectFailure, expectMatch, temporaryFolder } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { compare, readEarlierRun } from "../dist/commands/bench.js";
import { inProcess } from "./inProcess.ts";
import { warpfuse } from "./warpfuse.ts";

const [attention, mlp] = [8, 24].map((width) => cpu.randn([3, width], "bfloat16", { seed: width }));
const noGpu = { env: { CUDA_VISIBLE_DEVICES: "", WARPFUSE_DEVICE: "" } };

async function folderWithBlock() {
  const cwd = temporaryFolder();
  await saveTensors(
    join(cwd, "block.safetensors"),
    { attention, mlp, "un\x1bused": mlp },
    { metadata: { by: "test" } },
  );
  return cwd;
}

const resultIn = async (cwd) => (await loadTensors(join(cwd, "out.safetensors"), { device: cpu })).tensors.out;

describeDevices("warpfuse [process]", (device) => {
  test("run takes inputs by name and ignores the rest", async () => {
    const cwd = await folderWithBlock();
    const args = ["run", "geluCat", "block.safetensors", "-o", "out.safetensors", "--device", device.kind];
    expect(warpfuse(args, { cwd })).toMatchObject({ status: 0, stderr: "" });
    await expectMatch(await resultIn(cwd), geluCat({ attention, mlp }));
  });

  test("demo runs every kernel without a fault", () => {
    const { status, stdout } = warpfuse(["demo", "--json", "--device", device.kind]);
    const { rows } = JSON.parse(stdout);
    expect(rows.map((row) => row.op)).toContain("geluCat");
    expect([status, rows.filter((row) => row.fault)]).toEqual([0, []]);
  });

  test("WARPFUSE_LOG prints each new signature once, and WARPFUSE_CHECK changes no result", async () => {
    const cwd = await folderWithBlock();
    const env = { WARPFUSE_LOG: "1", WARPFUSE_CHECK: "1", WARPFUSE_DEVICE: device.kind };
    const { stderr } = warpfuse(["run", "geluCat", "block.safetensors", "-o", "out.safetensors"], { cwd, env });
    expect(stderr.match(/geluCat\(attention: bfloat16 \[3, 8\], mlp: bfloat16 \[3, 24\]\) -> /g)).toHaveLength(1);
    await expectMatch(await resultIn(cwd), geluCat({ attention, mlp }));
  });
});

test("run finds the operations of ops, which has no benchmark", async () => {
  const cwd = await folderWithBlock();
  await inProcess(["run", "silu", "x=block.safetensors:mlp", "-o", "out.safetensors"], { cwd });
  await expectMatch(await resultIn(cwd), silu({ x: mlp }));
});

test("name=file:key wins over a tensor of that name", async () => {
  const cwd = await folderWithBlock();
  await inProcess(["run", "geluCat", "block.safetensors", "mlp=block.safetensors:attention", "-o", "out.safetensors"], {
    cwd,
  });
  await expectMatch(await resultIn(cwd), geluCat({ attention, mlp: attention }));
});

test.each([
  [["geluCat", "absent.safetensors"], 1, "absent.safetensors: no such file"],
  [["geluCat", "mlp=block.safetensors"], 1, "geluCat needs attention"],
  [["geluCat", "block.safetensors", "mlp=block.safetensors:nope"], 1, 'no tensor named "nope"'],
  [["geluCat", "block.safetensors", "block.safetensors"], 1, "pick one with attention=FILE"],
  [["geluCat", "block.safetensors", "--options", '{"fast":1}'], 1, '"fast" is unknown in options'],
  [["geluCat", "block.safetensors", "--options", "{"], 2, "--options must be a JSON object"],
  [["gelo", "block.safetensors"], 2, '"gelo" is unknown'],
  [["geluCat"], 2, "missing required argument"],
])("run %j fails with one line and no file", async (args, status, message) => {
  const cwd = await folderWithBlock();
  const result = await inProcess(["run", ...args, "-o", "out.safetensors"], { cwd });
  expect(result.stderr.trimEnd().split("\n")).toEqual([expect.stringContaining(message)]);
  expect([result.status, existsSync(join(cwd, "out.safetensors"))]).toEqual([status, false]);
});

test("inspect lists tensors and metadata, without control characters", async () => {
  const cwd = await folderWithBlock();
  const { stdout } = await inProcess(["inspect", "block.safetensors"], { cwd });
  expect(stdout).toMatch(/attention +bfloat16 +\[3, 8\] +48 B.*un\uFFFDused.*3 tensors, 336 B\nby: test/s);
  expect(
    JSON.parse((await inProcess(["inspect", "block.safetensors", "--json"], { cwd })).stdout).tensors,
  ).toHaveLength(3);
});

test("without a GPU, demo says why, and doctor and bench fail with the cause", () => {
  const { problems, packages } = JSON.parse(warpfuse(["doctor", "--json"], noGpu).stdout);
  const names = packages.map(({ name }) => name);
  expect(names).toEqual(expect.arrayContaining(["@warpfuse/core", "@warpfuse/gelu-cat", "@warpfuse/ops"]));
  expect(warpfuse(["doctor"], noGpu)).toMatchObject({ status: 1, stdout: expect.stringContaining(problems[0]) });
  expect(warpfuse(["demo"], noGpu)).toMatchObject({ status: 0, stdout: expect.stringContaining(problems[0]) });
  expect(warpfuse(["bench"], noGpu)).toMatchObject({ status: 1, stderr: expect.stringContaining(problems[0]) });
});

test("bench flags a shape that got slower than in an earlier run", async () => {
  const path = join(temporaryFolder(), "earlier.json");
  writeFileSync(path, JSON.stringify({ rows: [{ op: "a", shape: { m: 1, k: 2 }, microseconds: 100 }] }));
  const earlier = await readEarlierRun(path);
  const isSlower = (shape, microseconds) => compare({ op: "a", shape, microseconds }, earlier).isSlower;
  expect([isSlower({ k: 2, m: 1 }, 110), isSlower({ k: 2, m: 1 }, 101), isSlower({ m: 9 }, 110)]).toEqual([
    true,
    false,
    false,
  ]);
  writeFileSync(path, '{"rows": [1]}');
  await expectFailure(readEarlierRun(path), "ERR_FORMAT", "not the output of");
});

describeGpu("tune [process]", (gpu) => {
  test("gives the times of a problem that has several variants", () => {
    const env = { WARPFUSE_DEVICE: gpu.id, WARPFUSE_CACHE_DIR: temporaryFolder() };
    const { rows } = JSON.parse(warpfuse(["tune", "swigluMxfp8", "--json"], { env }).stdout);
    expect(rows).toHaveLength(15);
    for (const row of rows) expect(row).toMatchObject({ source: "measured", microseconds: expect.any(Number) });
  });
});
