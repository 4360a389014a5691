import { scope, type Tensor } from "@warpfuse/core";
import { roundUp } from "@warpfuse/core/kit";
import { checkWeights, type LoadWeightsOptions, loadWeights, type WeightSource } from "@warpfuse/layers";
import type { Transformer } from "./transformer.ts";
import type { TransformerConfig } from "./transformerConfig.ts";
import { transformerTable } from "./transformerTable.ts";
import type { Vae } from "./vae.ts";
import type { VaeConfig } from "./vaeConfig.ts";
import { vaeTable } from "./vaeTable.ts";

export interface Models {
  readonly transformer: Transformer;
  readonly vae: Vae;
  readonly owned: readonly Disposable[];
}

/** ComfyUI's mark of an FP8 file, and the other models of its all-in-one checkpoints. */
const HARMLESS = /(^|\.)scaled_fp8$|^(vae|text_encoders)\./;

/** Filters come in BF16 with their channels last, and those of a 3 x 3 convolution padded to whole vectors. */
function withChannelsLast(source: WeightSource): WeightSource {
  function rearranged(filters: Tensor): Tensor {
    const [outputs, channels, side] = filters.shape;
    const padded = filters.device.zeros([outputs, side, side, roundUp(channels, 8)], "bfloat16");
    padded.narrow(3, 0, channels).copyFrom(filters.permute(0, 2, 3, 1).cast("bfloat16"));
    return padded;
  }
  return {
    ...source,
    async read(name, device) {
      using stored = await source.read(name, device);
      return scope(() => (stored.shape.length === 4 ? rearranged(stored) : stored.contiguous()));
    },
  };
}

/** Both checkpoints are checked before a weight is read, and a failure frees everything. */
export async function loadModels(
  transformer: { readonly config: TransformerConfig; readonly source: WeightSource },
  vae: { readonly config: VaeConfig; readonly source: WeightSource },
  options: LoadWeightsOptions,
): Promise<Models> {
  const { blocks, floats, isShiftFirst } = transformerTable(transformer.config, [...transformer.source.headers.keys()]);
  await checkWeights({ blocks, floats }, transformer.source, HARMLESS);
  await checkWeights(vaeTable(vae.config), vae.source);
  const [owned, inFloat] = [[] as Disposable[], { ...options, quantize: undefined }];
  const own = <T>(it: { weights: T } & Disposable): T => {
    owned.push(it);
    return it.weights;
  };
  try {
    const large = own(await loadWeights(blocks, transformer.source, options));
    const small = own(await loadWeights(floats, transformer.source, inFloat));
    const halves = own(await loadWeights(vaeTable(vae.config), withChannelsLast(vae.source), inFloat));
    return {
      transformer: { config: transformer.config, isShiftFirst, ...large, ...small },
      vae: { config: vae.config, ...halves },
      owned,
    };
  } catch (error) {
    for (const it of owned) it[Symbol.dispose]();
    throw error;
  }
}
