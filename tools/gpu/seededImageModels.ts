// Flux, LongCat and Qwen-Image at their real sizes, on weights made on the device.
import { crc32 } from "node:zlib";
import type { Device } from "../../packages/core/dist/index.js";
import { isHopper, type JsonObject, product, targetOf } from "../../packages/core/dist/kit.js";
import type { Family, ImageModel } from "../../packages/diffusion/dist/families/Family.js";
import { flux } from "../../packages/diffusion/dist/families/flux.js";
import { longCatEdit } from "../../packages/diffusion/dist/families/longCat.js";
import { qwenImage } from "../../packages/diffusion/dist/families/qwenImage.js";
import {
  type LoadNetworksOptions,
  loadNetworks,
  type Networks,
} from "../../packages/diffusion/dist/models/loadNetworks.js";
import type { Blueprint } from "../../packages/diffusion/dist/models/networks.js";
import { tensorsOf, type WeightSource, type WeightTable } from "../../packages/layers/dist/index.js";

export type FamilyName = "flux" | "longcat" | "qwen";

export type Configs = Record<FamilyName | "vae" | "qwenVae", JsonObject>;

export type Mode = Pick<LoadNetworksOptions, "attention"> & { readonly quantize?: "int8" | "fp8" };

export const EIGHT_BITS: Mode = { quantize: "int8", attention: "fp8" };

/** Names what `device` runs: the portable programs keep attention in BF16. */
export function showMode({ quantize, attention }: Mode, device: Device): string {
  const products = quantize?.toUpperCase() ?? "BF16";
  return attention && isHopper(targetOf(device)) ? `${products}, FP8 attention` : products;
}

/** As in the folders' config.json. Tiny ones try a tool out on the CPU. */
export function imageConfigs(isTiny: boolean): Configs {
  const tiny = isTiny && { num_layers: 1, num_single_layers: 1, num_attention_heads: 1 };
  return {
    flux: { _class_name: "FluxTransformer2DModel", guidance_embeds: true, ...tiny },
    longcat: { _class_name: "LongCatImageTransformer2DModel", num_layers: 10, num_single_layers: 20, ...tiny },
    qwen: { _class_name: "QwenImage21Transformer2DModel", ...(isTiny && { num_layers: 1, num_attention_heads: 1 }) },
    qwenVae: {
      _class_name: "AutoencoderKLQwenImage21",
      latents_mean: Array(64).fill(0.25),
      latents_std: Array(64).fill(3.5),
      ...(isTiny && { base_dim: 8, decoder_base_dim: 8, num_res_blocks: 1 }),
    },
    vae: {
      _class_name: "AutoencoderKL",
      latent_channels: 16,
      layers_per_block: 2,
      scaling_factor: 0.3611,
      shift_factor: 0.1159,
      down_block_types: Array(4).fill("DownEncoderBlock2D"),
      up_block_types: Array(4).fill("UpDecoderBlock2D"),
      block_out_channels: isTiny ? [32, 32, 32, 32] : [128, 256, 512, 512],
      use_quant_conv: false,
      use_post_quant_conv: false,
    },
  };
}

/** Products keep their inputs' size, no norm is neutral and no bias zero. */
export function seededSource(table: WeightTable): WeightSource {
  const headers = new Map(tensorsOf(table).map(({ name, shape }) => [name, { dtype: "bfloat16", shape }]));
  return {
    headers,
    async read(name, device) {
      const shape = headers.get(name)?.shape ?? [];
      const seed = crc32(name);
      if (shape.length > 1) return device.randn(shape, "bfloat16", { seed, std: product(shape.slice(1)) ** -0.5 });
      using noise = device.randn(shape, "float32", { seed, std: 0.2 });
      if (!name.endsWith("weight")) return noise.cast("bfloat16");
      return device.tensor(
        (await noise.toArray()).map((it) => it + 1),
        shape,
        "bfloat16",
      );
    },
  };
}

const FAMILIES: Record<FamilyName, Family> = { flux, longcat: longCatEdit, qwen: qwenImage };
const SCHEDULER = { _class_name: "FlowMatchEulerDiscreteScheduler", shift: 3 };

function seeded<Network>(blueprint: Blueprint<Network>): { blueprint: Blueprint<Network>; source: WeightSource } {
  return { blueprint, source: seededSource(blueprint.groups.map((it) => it.table)) };
}

/** FLUX.1-dev, LongCat's Edit-Turbo, or Qwen-Image 2.1. */
export async function seededImageModel(
  family: FamilyName,
  configs: Configs,
  options: LoadNetworksOptions,
): Promise<{ model: ImageModel; networks: Networks }> {
  const vae = family === "qwen" ? configs.qwenVae : configs.vae;
  const parts: Record<string, JsonObject> = { transformer: configs[family], vae, scheduler: SCHEDULER };
  const model = await FAMILIES[family].describe({ index: {}, config: async (part) => parts[part], names: ["Turbo"] });
  return { model, networks: await loadNetworks(seeded(model.transformer([])), seeded(model.vae), options) };
}
