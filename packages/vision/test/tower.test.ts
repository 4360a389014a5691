import { readFileSync } from "node:fs";
import { crc32 } from "node:zlib";
import { loadTensors } from "@warpfuse/core";
import { checkWeights, loadWeights } from "@warpfuse/layers";
import { cpu, describeDevices, expectFailure, expectMatch } from "@warpfuse/testing";
import { expect, test } from "vitest";
import {
  decodePicture,
  fitted,
  qwen3TowerPass,
  qwen3TowerTable,
  readProcessor,
  readQwen3TowerConfig,
  resized,
  runStages,
} from "../dist/index.js";

const { tensors: want, metadata } = await loadTensors(new URL("fixtures/qwen3-vl.safetensors", import.meta.url), {
  device: cpu,
});
const stored = JSON.parse(metadata.case);
const picture = await decodePicture(readFileSync(new URL("fixtures/blotches.png", import.meta.url)));

/** The weights of tools/oracle/seeded_vision.py. */
const source = {
  headers: new Map(stored.tensors.map(({ name, shape }) => [name, { dtype: "bfloat16", shape }])),
  async read(name, device) {
    const { shape } = this.headers.get(name);
    const seed = crc32(name);
    const inputs = name.includes("pos_embed") ? 1 : shape.slice(1).reduce((all, it) => all * it, 1);
    if (shape.length > 1) return device.randn(shape, "bfloat16", { seed, std: inputs ** -0.5 });
    const noise = await cpu.randn(shape, "float32", { seed, std: 0.3 }).toArray();
    return device.tensor(
      noise.map((it) => it + Number(/norm\d?\.weight/.test(name))),
      shape,
      "bfloat16",
    );
  },
};

describeDevices("Qwen3-VL's tower", (device) => {
  test("gives transformers' rows, and those of DeepStack", async () => {
    const config = readQwen3TowerConfig(stored.config, "config.json");
    const processor = readProcessor(stored.processor, config, "preprocessor_config.json");
    const table = qwen3TowerTable(config, [...source.headers.keys()]);
    await checkWeights(table, source);
    using loaded = await loadWeights(table, source, { device });
    const pass = qwen3TowerPass(config, processor, await fitted(picture, processor));
    using planes = runStages(pass, loaded.weights, device);
    await expectMatch(planes, want.planes, { rowError: 0.03 });
  });
});

test.each([
  [{ hidden_act: "gelu" }, "hidden_act"],
  [{ num_heads: 3 }, "a head is 48 wide"],
  [{ num_position_embeddings: 24 }, "must be a square"],
  [{ deepstack_visual_indexes: [2, 0] }, "must rise"],
  [{ deepstack_visual_indexes: [3] }, "below the depth of 3"],
])("a config with %j is refused", (change, message) => {
  expectFailure(() => readQwen3TowerConfig({ ...stored.config, ...change }, "config.json"), "ERR_FORMAT", message);
});

test.each(Object.keys(want).filter((it) => it !== "planes"))(
  "resizing to %s is within a level of Pillow's",
  async (name) => {
    const [width, height] = name.split(" x ").map(Number);
    const { pixels } = await resized(picture, { width, height }, "cubic");
    const theirs = await want[name].toArray();
    expect(pixels).toHaveLength(theirs.length);
    expect(theirs.reduce((sum, it, i) => sum + Math.abs(it - pixels[i]), 0) / theirs.length).toBeLessThan(1);
  },
);
