// What a git install compiles, by what nvidia-smi says.
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { architecturesOfMachine, askedArchitectures, GENERAL } from "../../native/architectures.ts";

afterEach(() => vi.unstubAllEnvs());

function mockNvidiaSmi(script) {
  const folder = mkdtempSync(join(tmpdir(), "warpfuse-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  if (script) writeFileSync(join(folder, "nvidia-smi"), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  vi.stubEnv("PATH", folder);
}

test.each([
  ["9.0", ["90a-real"]],
  ["9.0 9.0", ["90a-real"]],
  ["8.6", ["80-real"]],
  ["8.9", ["89-real"]],
  ["10.3", ["100-real"]],
  ["12.0 8.0 9.0 7.5", ["80-real", "90a-real", "120-real"]],
  ["13.0", ["80-virtual"]],
  ["7.5", []],
  ["9.0 [N/A]", GENERAL],
])("GPUs of capability %s get %j", (capabilities, architectures) => {
  mockNvidiaSmi(`set -f; printf '%s\\n' ${capabilities}`);
  expect(architecturesOfMachine()).toEqual(architectures);
});

test.skipIf(existsSync("/dev/nvidiactl")).each(["", "echo No devices were found; exit 6"])(
  "a machine with no GPU gets no CUDA code: %#",
  (script) => {
    mockNvidiaSmi(script);
    expect(architecturesOfMachine()).toEqual([]);
  },
);

test.each([
  ["89-real, 90a-real;80-virtual ", ["89-real", "90a-real", "80-virtual"]],
  ["", undefined],
])("WARPFUSE_ARCHS=%j asks for %j", (value, architectures) => {
  vi.stubEnv("WARPFUSE_ARCHS", value);
  expect(askedArchitectures()).toEqual(architectures);
});
