// Each folder of fixtures holds what that commit wrote and computed, under tools/release/writeStoredFiles.ts.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { DTYPES, H100, listTensors, loadTensors } from "@warpfuse/core";
import { loadInt8Linear } from "@warpfuse/int8-gemm-bias";
import { fileWeights, loadWeights, ProjectionRule } from "@warpfuse/layers";
import { loadModel } from "@warpfuse/llm";
import { cpu, expectMatch, valuesOf } from "@warpfuse/testing";
import { afterEach, describe, expect, test, vi } from "vitest";

const pathOf = (commit, name) => join(fileURLToPath(new URL("fixtures", import.meta.url)), commit, name);
const load = (commit, name) => loadTensors(pathOf(commit, `${name}.safetensors`), { device: cpu });

afterEach(() => vi.unstubAllEnvs());

describe.each(["1e6875e", "c28eb95", "099a0de"])("what commit %s wrote", (commit) => {
  test("every tuning result is found, and obeyed", async () => {
    vi.stubEnv("WARPFUSE_CACHE_DIR", pathOf(commit, "cache"));
    const calls = JSON.parse(readFileSync(pathOf(commit, "calls.json"), "utf8"));
    expect(calls).toHaveLength(readdirSync(pathOf(commit, "cache")).length);
    for (const { from, op, inputs, options, config } of calls) {
      const plan = (await import(`../../${from}/dist/index.js`))[op].planFor(H100, inputs, options);
      expect(plan, op).toMatchObject({ source: "cache", config });
    }
  });

  test("saved tensors keep their dtypes, shapes, values and metadata", async () => {
    const { tensors, metadata } = await load(commit, "tensors");
    expect([Object.keys(tensors).sort(), metadata]).toEqual([[...DTYPES].sort(), { by: "é" }]);
    for (const [dtype, tensor] of Object.entries(tensors)) {
      const values = dtype === "bool" ? [1, 1, 1, 1, 1, 1] : [1, 2, 4, 8, 16, 32];
      expect([tensor.dtype, tensor.shape, await valuesOf(tensor.cast("float32"))]).toEqual([dtype, [2, 3], values]);
    }
  });

  test.each(["int8", "int8-rotated"])("the checkpoint %s gives the same bits", async (name) => {
    const { tensors: results } = await load(commit, "results");
    using layer = await loadInt8Linear(await load(commit, name), "mlp");
    await expectMatch(layer.forward(results.x), results[name]);
  });
});

test.each(["c28eb95", "099a0de"])("the FP8 file that commit %s wrote gives the same results", async (commit) => {
  const { tensors: results } = await load(commit, "results");
  const source = fileWeights(await listTensors(pathOf(commit, "fp8.safetensors")));
  const table = { layer: new ProjectionRule("", { mlp: 16 }, 256, { hasBias: true }) };
  using loaded = await loadWeights(table, source, { device: cpu });
  await expectMatch(loaded.weights.layer.forward(results.x), results.fp8, { rowError: 0.004 });
});

test.each([
  ["fp8-llama", "c28eb95", "logits"],
  ["fp8-llama", "099a0de", "logits"],
  ["int4-llama", "099a0de", "int4Logits"],
])("the folder %s that commit %s wrote gives the same logits", async (folder, commit, logits) => {
  const { tensors: results } = await load(commit, "results");
  using model = await loadModel(pathOf(commit, folder), { device: cpu });
  await expectMatch(await model.logits([5, 60, 200]), results[logits], { rowError: 0.004 });
});
