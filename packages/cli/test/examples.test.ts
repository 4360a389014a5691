import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { scope } from "@warpfuse/core";
import { loadFluxSingleBlock, ropeTable } from "@warpfuse/layers";
import { scaledAdd } from "@warpfuse/ops";
import { describeDevices } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { fluxWeights, loadStack } from "../../../examples/randomWeights.js";

/** The denoising example's first values, with no graph and no tensor reused. */
async function denoisedEagerly(device) {
  const [depth, side, steps] = device.kind === "cuda" ? [20, 64, 8] : [2, 3, 2];
  const blocks = await loadStack(depth, loadFluxSingleBlock, (i) => fluxWeights(device, i));
  const [{ width }] = blocks;
  const positions = Array.from({ length: side * side }, (_, i) => [0, Math.floor(i / side), i % side]);
  const result = scope(() => {
    const table = ropeTable(device, positions, { axes: [16, 56, 56] });
    const scale = device.empty([width], "float32").fill(-1 / steps);
    let latent = device.randn([1, side * side, width], "bfloat16", { seed: 1 });
    for (let t = steps; t > 0; t--) {
      const waves = Array.from({ length: width }, (_, i) => Math.cos((t * i) / width));
      const condition = device.tensor(waves, [1, width], "bfloat16");
      const through = (x, block) => block.forward({ x, condition, ...table });
      latent = scope(() => scaledAdd({ x: latent, y: blocks.reduce(through, latent), scale }));
    }
    return latent;
  });
  for (const block of blocks) block.dispose();
  return (await result.toArray()).subarray(0, 3);
}

describeDevices("examples [process]", (device) => {
  function outputOf(name) {
    const path = fileURLToPath(new URL(`../../../examples/${name}.js`, import.meta.url));
    const env = { ...process.env, WARPFUSE_DEVICE: device.kind };
    return execFileSync(process.execPath, [path], { env, encoding: "utf8" });
  }

  test.each([
    [
      "speculativeDecode",
      /requests, 0 misses\n\d+ tokens a second, p99 step [\d.]+ ms\n0 of the last request's values/,
    ],
    ["chunkedPrefill", /^(12 tokens cached, 160|16384 tokens cached, 1152) bytes each\n$/],
    ["mxfp8Mlp", /gradients: rows (\d+) x (\d+), columns \2 x \1\nthe input's error: 2\.\d%\n$/],
  ])("%s runs", (name, output) => {
    expect(outputOf(name)).toMatch(output);
  });

  test("denoise gives the values of an eager loop", async () => {
    const output = outputOf("denoise");
    expect(output).toMatch(/^\d steps, 0 misses, [\d.]+ ms a step\nfirst values:( -?[\d.e-]+){3}\n$/);
    expect(output).toContain(`first values: ${(await denoisedEagerly(device)).join(" ")}\n`);
  });
});
