// A model in FP8 beside its oracle, for the tests and for tools/gpu.
import { type Device, type FloatDType, scope, type Tensor } from "@warpfuse/core";
import { quantizeFp8Weight } from "@warpfuse/float-gemm";
import { openModelFolder } from "@warpfuse/hub";
import { fileWeights, type LinearFormat, type WeightSource } from "@warpfuse/layers";
import { compareWithOracle, type Fp8Report } from "../../layers/testing/fp8Oracle.ts";
import { loadRunner } from "../dist/engine/loadRunner.js";
import { readConfig } from "../dist/models/readConfig.js";
import { stepwiseLogits } from "./passes.ts";

const GATES = /\.in_proj_[ab]$/;
const SCALE = ".weight_scale";

/**
 * The same FP8 weights, which then meet 16-bit activations. With `quantizes`, floats are rounded as they are on load.
 */
function weightOnly(source: WeightSource, quantizes: boolean): WeightSource {
  const blocks = new Map<string, 128 | undefined>();
  return {
    headers: source.headers,

    async formatOf(layer) {
      const stored = (await source.formatOf?.(layer)) as LinearFormat;
      if (stored.weightFormat === "fp8") return { ...stored, weightOnly: true };
      if (!quantizes || GATES.test(layer)) return stored;
      const hasBlocks = stored.shape[1] % 128 === 0;
      blocks.set(layer, hasBlocks ? 128 : undefined);
      const tensors = { weight: "weight", weightScale: SCALE.slice(1) };
      return { weightFormat: "fp8", shape: stored.shape, tensors, hasBlocks, weightOnly: true };
    },

    async read(name, device) {
      const layer = name.replace(/\.weight(_scale)?$/, "");
      if (!blocks.has(layer)) return source.read(name, device);
      using floats = (await source.read(`${layer}.weight`, device)) as Tensor<FloatDType>;
      const part = name.endsWith(SCALE) ? "weightScale" : "weight";
      return scope(() => quantizeFp8Weight(floats, { block: blocks.get(layer) })[part]);
    },
  };
}

/** Runs all of `ids` but two as one prompt, and those one at a time, since GEMMs of few rows have other programs. */
export async function compareFp8(path: string, device: Device, ids: readonly number[]): Promise<Fp8Report> {
  const folder = await openModelFolder(path);
  const config = readConfig(folder.config);
  const source = fileWeights(await folder.weights());
  const options = { device, drafts: 0, maxContext: ids.length + 64, maxRequests: 1 };
  using model = await loadRunner(config, source, { ...options, quantize: "fp8" });
  using oracle = await loadRunner(config, weightOnly(source, !config.storedAs), options);
  const chunks = [ids.length - 2, 1, 1];
  return await compareWithOracle(
    () => stepwiseLogits(model, ids, chunks),
    () => stepwiseLogits(oracle, ids, chunks),
  );
}
