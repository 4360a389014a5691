import { basename } from "node:path";
import { Graph } from "@warpfuse/core";
import { cpu, describeDevices, expectFailure } from "@warpfuse/testing";
import { expect, test, vi } from "vitest";
import { EncoderMemory } from "../dist/encoders/EncoderMemory.js";
import { loadPipeline } from "../dist/index.js";
import { StepGraphs } from "../dist/pipeline/StepGraphs.js";
import { openCase } from "./folders.ts";

vi.setConfig({ testTimeout: 120_000 });

const REQUEST = { prompt: "cat", maxTextTokens: 4, width: 16, height: 16, steps: 1, seed: 7 };

test("several pictures encode their prompt once, and each one's seed repeats it", async () => {
  const { folder } = await openCase("flux-prompt");
  using pipeline = await loadPipeline(folder, { device: cpu });
  using encoded = vi.spyOn(EncoderMemory.prototype, "run");
  const alone = await pipeline.generate({ ...REQUEST, seed: 8 });
  const passes = encoded.mock.calls.length;
  const { liveBytes } = cpu.memory();
  const pictures = [];
  for await (const it of pipeline.generateMany(REQUEST, 9)) if (pictures.push(it) === 2) break;
  expect([encoded.mock.calls.length, pictures.map((it) => it.seed)]).toEqual([2 * passes, [7, 8]]);
  expect(pictures[1]).toEqual(alone);
  expect(cpu.memory().liveBytes).toBeLessThanOrEqual(liveBytes);
  expect(alone.metadata).toEqual({ ...REQUEST, seed: 8, guidance: 3.5, model: basename(folder) });

  const noise = cpu.zeros([1, 1, 64], "float32");
  await expectFailure(pipeline.generateMany(REQUEST, 0).next(), "ERR_ARGUMENT", "count must be");
  await expectFailure(pipeline.generateMany({ ...REQUEST, seed: undefined, noise }, 2).next(), "ERR_ARGUMENT", "noise");
});

describeDevices("the steps' graphs", (device) => {
  test("are bounded, and a size in use keeps its own", async () => {
    using graphs = new StepGraphs(device);
    const transformer = { velocity: vi.fn(({ image }) => image.cast("float32")) };
    using disposed = vi.spyOn(Graph.prototype, "dispose");
    for (let tokens = 2; tokens <= 41; tokens++) {
      for (const noisy of [1, tokens]) {
        const image = device.zeros([noisy, 8], "bfloat16");
        await graphs.velocity(transformer, { text: image, image }, noisy);
      }
    }
    const captured = transformer.velocity.mock.calls.length;
    expect([captured, captured - new Set(disposed.mock.contexts).size]).toEqual([41, 32]);
  });
});
