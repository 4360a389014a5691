// The tower of Qwen3-VL and Qwen3.5: layer norms, learned positions, and attention over the whole picture.
import { type FloatDType, scope, type Tensor } from "@warpfuse/core";
import { formatError } from "@warpfuse/core/kit";
import { attend, TensorRule } from "@warpfuse/layers";
import { embedding, layerNorm, type RopeTable, scaledAdd } from "@warpfuse/ops";
import { z } from "zod";
import type { FittedPicture, Grid } from "../Pixels.ts";
import type { Processor } from "../processor.ts";
import {
  anglesOf,
  attentionRules,
  blocksOf,
  embeddedPatches,
  filtersRule,
  linear,
  merged,
  mergerRules,
  NORM,
  patchPositions,
  rootOf,
} from "./parts.ts";
import type { Half, StagedPass } from "./StagedPass.ts";
import { depth, readJson, size, TOWER, type TowerConfig, towerConfigOf, width } from "./TowerConfig.ts";

const CONFIG = TOWER.extend({
  model_type: z.string().default("qwen3_vl"),
  depth: depth.default(27),
  hidden_size: width.default(1152),
  intermediate_size: width.default(4304),
  hidden_act: z.literal("gelu_pytorch_tanh").optional(),
  patch_size: TOWER.shape.patch_size.default(16),
  num_position_embeddings: size.default(2304),
  deepstack_visual_indexes: z.array(depth).optional(),
});

export interface Qwen3TowerConfig extends TowerConfig {
  /** The learned positions are a square with this side. */
  readonly learnedSide: number;
  /** DeepStack: the layers whose states the text model also reads, in order. */
  readonly deepLayers: readonly number[];
}

/** Reads the `vision_config` of `file`. */
export function readQwen3TowerConfig(json: unknown, file: string): Qwen3TowerConfig {
  const it = readJson(CONFIG, json, `${file}'s vision_config`);
  const learnedSide = Math.sqrt(it.num_position_embeddings);
  if (!Number.isInteger(learnedSide))
    throw formatError(`${file}: num_position_embeddings must be a square, but is ${it.num_position_embeddings}`);
  const deepLayers = it.model_type.startsWith("qwen3_5") ? [] : (it.deepstack_visual_indexes ?? [8, 16, 24]);
  if (deepLayers.some((layer, i) => layer >= it.depth || layer <= deepLayers[i - 1]))
    throw formatError(`${file}: deepstack_visual_indexes must rise, and stay below the depth of ${it.depth}`);
  return { ...towerConfigOf(it, file), learnedSide, deepLayers };
}

/** In the naming that the `stored` tensors show. */
export function qwen3TowerTable(config: Qwen3TowerConfig, stored: readonly string[]) {
  const { width, mlpWidth, merge, learnedSide, deepLayers } = config;
  const root = rootOf(stored);
  const norm = (name: string, size = width): Record<"weight" | "bias", TensorRule> => ({
    weight: new TensorRule(`${name}.weight`, [size]),
    bias: new TensorRule(`${name}.bias`, [size]),
  });
  const merger = (at: string, normed: number) => ({
    norm: norm(`${at}norm`, normed),
    ...mergerRules(at, ["linear_fc1", "linear_fc2"], config),
  });
  return {
    first: {
      filters: filtersRule(root, config),
      bias: new TensorRule(`${root}patch_embed.proj.bias`, [width]),
      learned: new TensorRule(`${root}pos_embed.weight`, [learnedSide ** 2, width]),
    },
    layers: blocksOf(root, config).map((at, i) => ({
      mixerNorm: norm(`${at}norm1`),
      ...attentionRules(at, config),
      mlpNorm: norm(`${at}norm2`),
      up: linear(at, "mlp.linear_fc1", width, mlpWidth),
      down: linear(at, "mlp.linear_fc2", mlpWidth, width),
      deep: deepLayers.includes(i)
        ? merger(`${root}deepstack_merger_list.${deepLayers.indexOf(i)}.`, merge ** 2 * width)
        : undefined,
    })),
    last: merger(`${root}merger.`, width),
  };
}

/** `scaledAdd` has a scale for each entry of a batch, and takes rows in fours. */
const QUAD = 4;

/** Adds the learned positions, stretched bilinearly from corner to corner of the picture. */
function withPositions(x: Half, learned: Half, positions: number[][], grid: Grid, config: Qwen3TowerConfig): Half {
  const { device } = x;
  const { merge, learnedSide } = config;
  const count = positions.length;
  const [down, across] = [grid.rows, grid.columns].map((it) => (learnedSide - 1) / Math.max(it * merge - 1, 1));
  const ids = new Int32Array(4 * count);
  const weights = new Float32Array(4 * count * QUAD);
  for (let at = 0; at < 4 * count; at++) {
    const corner = Math.floor(at / count);
    const y = positions[at % count][0] * down;
    const x = positions[at % count][1] * across;
    const row = Math.floor(y) + (corner >> 1);
    const column = Math.floor(x) + (corner & 1);
    ids[at] = Math.min(row, learnedSide - 1) * learnedSide + Math.min(column, learnedSide - 1);
    const weight = (1 - Math.abs(y - row)) * (1 - Math.abs(x - column));
    for (let i = 0; i < QUAD; i++) weights[at * QUAD + i] = weight;
  }
  const corners = device.fromBytes(ids, [4, count], "int32");
  const scales = device.fromBytes(weights, [4, count, QUAD], "float32");
  const sum = x.cast("float32").reshape([count, -1, QUAD]);
  for (let corner = 0; corner < 4; corner++) {
    scope(() => {
      const y = embedding({ table: learned, ids: corners.select(0, corner) }).reshape(sum.shape);
      scaledAdd({ x: sum, y, scale: scales.select(0, corner) }, { out: sum });
    });
  }
  return sum.reshape(x.shape).cast("bfloat16");
}

type Norm = Readonly<Record<"weight" | "bias", Tensor<FloatDType>>>;

const normed = (x: Half, norm: Norm): Half => layerNorm({ x: x.reshape([-1, norm.weight.shape[0]]), ...norm }, NORM);

/**
 * Gives `[1 + deepLayers.length, tokens, outWidth]`. The first plane stands in for the picture's tokens, row by row, and
 * the others are DeepStack's.
 */
export function qwen3TowerPass(
  config: Qwen3TowerConfig,
  processor: Processor,
  picture: FittedPicture,
): StagedPass<ReturnType<typeof qwen3TowerTable>, RopeTable & { readonly planes: Half }> {
  const { deepLayers, outWidth, merge } = config;
  const { grid } = picture;
  const tokens = grid.rows * grid.columns;
  return {
    first({ learned, ...filters }, device) {
      const positions = patchPositions(Array(tokens).keys(), grid, merge);
      const patches = embeddedPatches(filters, picture, config, processor);
      return {
        x: withPositions(patches, learned as Half, positions, grid, config),
        planes: device.empty([1 + deepLayers.length, tokens, outWidth], "bfloat16"),
        ...anglesOf(device, positions, config),
      };
    },
    layer({ mixerNorm, input, output, mlpNorm, up, down, deep }, { x }, { cos, sin, planes }, index) {
      const mixed = scope(() =>
        output.forward(attend(input.forward(normed(x, mixerNorm)), config, { cos, sin }), { residual: x }),
      );
      const hidden = up.gelu(normed(mixed, mlpNorm), x.device.empty([x.shape[0], up.outputs], "bfloat16"), down.format);
      down.forward(hidden, { residual: mixed, out: mixed });
      if (deep) merged(normed(mixed, deep.norm), deep, planes.select(0, 1 + deepLayers.indexOf(index)));
      return { x: mixed };
    },
    last(merger, { x }, { planes }) {
      merged(normed(x, merger.norm), merger, planes.select(0, 0));
      return planes.reshape(planes.shape);
    },
  };
}
