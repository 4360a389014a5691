// Qwen2.5-VL's vision tower. Most layers attend within windows, so the patches go through it window by window.
import { floatGemm } from "@warpfuse/float-gemm";
import { layerRules, normedBranch, ProjectionRule, swigluBranch, TensorRule } from "@warpfuse/layers";
import { addRmsNorm, erfGelu, ropeTable } from "@warpfuse/ops";
import type { Half } from "../models/networks.ts";
import type { PassOf } from "./EncoderMemory.ts";
import { attend, embedded, numbered } from "./parts.ts";
import type { Patches } from "./patches.ts";
import type { QwenVisionConfig } from "./qwenConfig.ts";

const NORM = { eps: 1e-6 };

/** In the naming that the `stored` tensors show. */
export function qwenVisionTable(config: QwenVisionConfig, stored: readonly string[]) {
  const { width, outWidth, patch, frames, merge } = config;
  const root = stored.some((it) => it.startsWith("model.visual.")) ? "model.visual." : "visual.";
  const merged = merge ** 2 * width;
  const linear = (at: string, name: string, inputs: number, outputs: number): ProjectionRule =>
    new ProjectionRule(at, { [name]: outputs }, inputs, { hasBias: true });
  return {
    first: new TensorRule(`${root}patch_embed.proj.weight`, [width, 3, frames, patch, patch]),
    layers: numbered(config.layers, (i) => `${root}blocks.${i}.`).map((at) => ({
      ...layerRules(
        at,
        { input: linear(at, "attn.qkv", width, 3 * width), output: linear(at, "attn.proj", width, width) },
        config,
      ),
      mixerNorm: new TensorRule(`${at}norm1.weight`, [width]),
      mlpNorm: new TensorRule(`${at}norm2.weight`, [width]),
    })),
    last: {
      weight: new TensorRule(`${root}merger.ln_q.weight`, [width]),
      up: linear(root, "merger.mlp.0", merged, merged),
      down: linear(root, "merger.mlp.2", merged, outWidth),
    },
  };
}

/** Gives `[merged tokens, outWidth]`, row by row. */
export function qwenVisionPass(
  config: QwenVisionConfig,
  { values, positions, windows, places }: Patches,
): PassOf<ReturnType<typeof qwenVisionTable>, "cos" | "sin" | "keyRanges"> {
  const { width, headSize, theta, fullLayers } = config;
  return {
    first(filters, device) {
      const a = device
        .fromBytes(values, [positions.length, values.length / positions.length], "float32")
        .cast("bfloat16");
      return {
        x: floatGemm({ a, weight: filters.cast("bfloat16").reshape([width, -1]) }),
        keyRanges: device.tensor(windows.flat(), [positions.length, 2], "int32"),
        ...ropeTable(device, positions, { axes: [headSize / 2, headSize / 2], theta }),
      };
    },
    layer({ mixerNorm, mixer: { input, output }, ...mlp }, stream, { cos, sin, keyRanges }, index) {
      const extras = { cos, sin, keyRanges: fullLayers.includes(index) ? undefined : keyRanges };
      const mixed = normedBranch(stream, mixerNorm, NORM, input, (x) =>
        output.forward(attend(input.forward(x), config, extras)),
      );
      return swigluBranch(mixed, mlp, NORM);
    },
    last({ weight, up, down }, stream) {
      const merged = (addRmsNorm({ ...stream, weight }, NORM).data as Half).reshape([places.length, up.inputs]);
      return embedded(down.forward(erfGelu({ x: up.forward(merged) })), places);
    },
  };
}
