import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expectFailure, runProgram, temporaryFolder } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { translate } from "../dist/cuda/loadAddon.js";
import { probeDriver } from "../dist/cuda/probeCuda.js";
import { device, devices } from "../dist/index.js";
import { KernelModule } from "../dist/kit.js";
import { settings } from "../dist/settings.js";

function withoutGpu(program, env = {}) {
  return runProgram(`const { device } = core; ${program}`, { CUDA_VISIBLE_DEVICES: "", WARPFUSE_DEVICE: "", ...env });
}

test("a name always gives the same device", () => {
  expect(device("cpu")).toBe(device("cpu"));
  expect(devices().at(-1)).toMatchObject({ id: "cpu", smCount: 0 });
  expectFailure(() => device("gpu"), "ERR_DEVICE", '"cpu", "cuda" or "cuda:N", but is "gpu"');
  expectFailure(() => device("cuda:99"), "ERR_DEVICE", "cuda:99 cannot be used");
});

test("without a GPU the default is the CPU, with one warning", () => {
  const { stdout, stderr } = withoutGpu("device(); console.log(device().kind);");
  expect(stdout).toBe("cpu\n");
  expect(stderr.match(/Running on the CPU/g)).toHaveLength(1);
});

test("WARPFUSE_DEVICE=cuda never falls back", () => {
  expect(withoutGpu("device();", { WARPFUSE_DEVICE: "cuda" }).stderr).toMatch(/WarpfuseError: cuda:0 cannot be used/);
});

test.each([
  [{ driverLibraryError: () => "libcuda.so.1: missing" }, /libcuda.so.1: missing.*driver 580/],
  [{ driverVersion: () => 12040 }, /supports CUDA 12.4.*driver 580/],
  [{ deviceProperties: () => ({ name: "Tesla T4", major: 7, minor: 5 }) }, /Tesla T4 has compute capability 7.5/],
])("an unusable driver or GPU is explained: %#", (fault, problem) => {
  const driver = { driverLibraryError: () => undefined, driverVersion: () => 13000, deviceCount: () => 1 };
  expect(probeDriver({ ...driver, ...fault }, ["80-virtual"]).problem).toMatch(problem);
});

test.each([
  ["80-real 90a-real 80-virtual", [80, 86, 89, 90, 100, 103, 120]],
  ["80-real", [80, 86, 89]],
  ["89-real", [89]],
  ["90a-real", [90]],
  ["100-real 120-real", [100, 103, 120]],
  ["89", settings.portable ? [89, 90, 100, 103, 120] : [89, 100, 103, 120]],
])("a build for %s is used only on %j", (built, usable) => {
  const capabilities = [80, 86, 89, 90, 100, 103, 120];
  const driver = {
    driverLibraryError: () => undefined,
    driverVersion: () => 13000,
    deviceCount: () => capabilities.length,
    deviceProperties: (i) => ({ name: "A card", major: Math.floor(capabilities[i] / 10), minor: capabilities[i] % 10 }),
  };
  const { gpus } = probeDriver(driver, built.split(" "));
  expect(capabilities.filter((_, i) => !gpus[i].problem)).toEqual(usable);
  for (const { problem } of gpus.filter((it) => it.problem))
    expect(problem).toMatch(/built for \d.*no code for A card \(compute capability \d+\.\d\)\. Install/);
});

test("a kernel that was built for another core says what to install", () => {
  const path = join(temporaryFolder(), "kernels.cjs");
  writeFileSync(path, "module.exports = { abi: 0, kernels: {} };");
  const kernels = new KernelModule("@warpfuse/old", pathToFileURL(path));
  expectFailure(
    () => kernels.describe("any"),
    "ERR_DEVICE",
    "@warpfuse/old was built for another @warpfuse/core; install the same release",
  );
});

test("only an error that outlasts its call asks for a restart", () => {
  const asks = (name) => translate({ message: "", cudaError: `cudaError${name}` }).message.includes("restarts");
  const lasting = ["IllegalAddress", "Contained", "MpsClientTerminated", "ExternalDevice", "TensorMemoryLeak"];
  expect([...lasting, "IllegalState", "InvalidValue", "MemoryAllocation"].filter(asks)).toEqual(lasting);
});
