import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { describeDevices } from "@warpfuse/testing";
import { expect, test } from "vitest";

describeDevices("examples [process]", (device) => {
  test.each([
    ["denoise", /^\d steps, 0 misses, [\d.]+ ms a step\nfirst values:( -?[\d.e-]+){3}\n$/],
    ["speculativeDecode", /requests, 0 misses\n\d+ tokens a second, p99 step [\d.]+ ms\n$/],
    ["chunkedPrefill", /^(12 tokens cached, 160|16384 tokens cached, 1152) bytes each\n$/],
    ["mxfp8Mlp", /gradients: rows (\d+) x (\d+), columns \2 x \1\nthe input's error: 2\.\d%\n$/],
  ])("%s runs", (name, output) => {
    const path = fileURLToPath(new URL(`../../../examples/${name}.js`, import.meta.url));
    const env = { ...process.env, WARPFUSE_DEVICE: device.kind };
    expect(execFileSync(process.execPath, [path], { env, encoding: "utf8" })).toMatch(output);
  });
});
