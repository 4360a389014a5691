import type { Loaded } from "@warpfuse/layers";
import { LATENT_CHANNELS, type VaeConfig } from "./vaeConfig.ts";
import { convRule as conv, layerRule as layer } from "./vaeParts.ts";

function resnet(at: string, inputs: number, outputs: number) {
  return {
    norm1: layer(`${at}.norm1`, inputs),
    conv1: conv(`${at}.conv1`, inputs, outputs),
    norm2: layer(`${at}.norm2`, outputs),
    conv2: conv(`${at}.conv2`, outputs, outputs),
    shortcut: inputs === outputs ? undefined : layer(`${at}.conv_shortcut`, outputs, inputs, 1, 1),
  };
}

function middle(at: string, width: number) {
  const [q, k, v, output] = ["to_q", "to_k", "to_v", "to_out.0"].map((it) =>
    layer(`${at}.attentions.0.${it}`, width, width),
  );
  return {
    resnets: [0, 1].map((i) => resnet(`${at}.resnets.${i}`, width, width)),
    attention: { norm: layer(`${at}.attentions.0.group_norm`, width), q, k, v, output },
  };
}

function half(name: "encoder" | "decoder", { channels, resnets }: VaeConfig) {
  const isEncoder = name === "encoder";
  const widths = isEncoder ? channels : channels.toReversed();
  const way = isEncoder ? "down" : "up";
  const last = widths[widths.length - 1];
  return {
    input: conv(`${name}.conv_in`, isEncoder ? 3 : LATENT_CHANNELS, widths[0]),
    middle: middle(`${name}.mid_block`, isEncoder ? last : widths[0]),
    levels: widths.map((width, level) => {
      const at = `${name}.${way}_blocks.${level}`;
      const length = isEncoder ? resnets : resnets + 1;
      return {
        resnets: Array.from({ length }, (_, i) =>
          resnet(`${at}.resnets.${i}`, (i === 0 && widths[level - 1]) || width, width),
        ),
        resampler: level < widths.length - 1 ? conv(`${at}.${way}samplers.0.conv`, width, width) : undefined,
      };
    }),
    norm: layer(`${name}.conv_norm_out`, last),
    output: conv(`${name}.conv_out`, last, isEncoder ? 2 * LATENT_CHANNELS : 3),
  };
}

export function vaeTable(config: VaeConfig): Record<"encoder" | "decoder", ReturnType<typeof half>> {
  return { encoder: half("encoder", config), decoder: half("decoder", config) };
}

export type VaeHalf = Loaded<ReturnType<typeof half>>;
