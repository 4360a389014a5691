import { ceilDiv } from "@warpfuse/core/kit";
import {
  checkWeights,
  type LoadWeightsOptions,
  loadedBytes,
  loadWeights,
  Projection,
  type WeightSource,
} from "@warpfuse/layers";
import { Cache, PAGE_SIZE } from "../models/Cache.ts";
import type { DecoderConfig } from "../models/DecoderConfig.ts";
import { HARMLESS, weightTable } from "../models/weightTable.ts";
import { fitContext } from "./fitContext.ts";
import { Runner } from "./Runner.ts";

/** Puts a model on a device. Whatever can be refused is refused before a weight is read; a failure frees everything. */
export async function loadRunner(
  config: DecoderConfig,
  source: WeightSource,
  options: LoadWeightsOptions & { readonly maxContext?: number },
): Promise<Runner> {
  const { device, quantize } = options;
  const table = weightTable(config, [...source.headers.keys()]);
  const stored = await checkWeights(table, source, HARMLESS);
  const maxContext = fitContext(config, loadedBytes(table, quantize, stored), device, options.maxContext);

  const owned: Disposable[] = [];
  const own = <T extends Disposable>(it: T): T => owned[owned.push(it) - 1] as T;
  try {
    const cache = own(new Cache(device, config, { pages: ceilDiv(maxContext, PAGE_SIZE), slots: 1 }));
    const { weights } = own(await loadWeights(table, source, options));
    const head = own(new Projection([{ weight: weights.head ?? weights.embeddings }]));
    const angles = config.attention.frequencies;
    const frequencies = own(device.tensor(angles, [angles.length], "float32"));
    return new Runner({ ...weights, config, head, frequencies }, cache, maxContext, owned);
  } catch (error) {
    for (const it of owned) it[Symbol.dispose]();
    throw error;
  } finally {
    // The blocks that tensors passed through have sizes that nothing will ask for again.
    device.trim();
  }
}
