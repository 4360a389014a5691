// Qwen2.5-VL's tower. Most layers attend within windows, so the patches go through it window by window.
import type { Tensor } from "@warpfuse/core";
import { formatError } from "@warpfuse/core/kit";
import { attend, layerRules, normedBranch, swigluBranch, TensorRule } from "@warpfuse/layers";
import { addRmsNorm, embedding, type RopeTable } from "@warpfuse/ops";
import { z } from "zod";
import type { FittedPicture, Grid } from "../Pixels.ts";
import type { Processor } from "../processor.ts";
import {
  anglesOf,
  attentionRules,
  blocksOf,
  embeddedPatches,
  filtersRule,
  merged,
  mergerRules,
  NORM,
  patchPositions,
  rootOf,
} from "./parts.ts";
import type { Half, StagedPass } from "./StagedPass.ts";
import { depth, readJson, size, TOWER, type TowerConfig, towerConfigOf } from "./TowerConfig.ts";

const CONFIG = TOWER.extend({
  depth: depth.default(32),
  intermediate_size: size.default(3420),
  hidden_act: z.literal("silu").optional(),
  patch_size: TOWER.shape.patch_size.default(14),
  window_size: size.default(112),
  fullatt_block_indexes: z.array(depth).default([7, 15, 23, 31]),
});

export interface Qwen25TowerConfig extends TowerConfig {
  /** A window's side, in tokens. */
  readonly window: number;
  /** The layers that have no window. */
  readonly fullLayers: readonly number[];
}

/** Reads the `vision_config` of `file`. */
export function readQwen25TowerConfig(json: unknown, file: string): Qwen25TowerConfig {
  const it = readJson(CONFIG, json, `${file}'s vision_config`);
  const window = Math.floor(it.window_size / it.spatial_merge_size / it.patch_size);
  if (window === 0) throw formatError(`${file}: a window_size of ${it.window_size} holds no token`);
  return { ...towerConfigOf(it, file), window, fullLayers: it.fullatt_block_indexes };
}

/** In the naming that the `stored` tensors show. */
export function qwen25TowerTable(config: Qwen25TowerConfig, stored: readonly string[]) {
  const root = rootOf(stored);
  const norm = (name: string): TensorRule => new TensorRule(`${name}.weight`, [config.width]);
  return {
    first: filtersRule(root, config),
    layers: blocksOf(root, config).map((at) => ({
      ...layerRules(at, attentionRules(at, config), { ...config, hasMlpBias: true }),
      mixerNorm: norm(`${at}norm1`),
      mlpNorm: norm(`${at}norm2`),
    })),
    last: { weight: norm(`${root}merger.ln_q`), ...mergerRules(root, ["merger.mlp.0", "merger.mlp.2"], config) },
  };
}

/** The tokens of each window. */
function windowsOf({ rows, columns }: Grid, side: number): number[][] {
  const windows: number[][] = [];
  for (let token = 0; token < rows * columns; token++) {
    const at = Math.floor(token / columns / side) * Math.ceil(columns / side) + Math.floor((token % columns) / side);
    windows[at] ??= [];
    windows[at].push(token);
  }
  return windows;
}

const rowsOf = (table: Half, ids: readonly number[]): Half =>
  embedding({ table, ids: table.device.tensor(ids, [ids.length], "int32") });

/** Gives `[tokens, outWidth]`, row by row. */
export function qwen25TowerPass(
  config: Qwen25TowerConfig,
  processor: Processor,
  picture: FittedPicture,
): StagedPass<ReturnType<typeof qwen25TowerTable>, RopeTable & { readonly keyRanges: Tensor<"int32"> }> {
  const { width, merge, fullLayers } = config;
  const windows = windowsOf(picture.grid, config.window);
  const order = windows.flat();
  return {
    first(filters, device) {
      const patches = embeddedPatches({ filters }, picture, config, processor);
      let end = 0;
      const ranges = windows.flatMap((tokens) => {
        const length = tokens.length * merge ** 2;
        end += length;
        return Array(length)
          .fill([end - length, end])
          .flat();
      });
      return {
        x: rowsOf(patches.reshape([order.length, -1]), order).reshape([-1, width]),
        keyRanges: device.tensor(ranges, [end, 2], "int32"),
        ...anglesOf(device, patchPositions(order, picture.grid, merge), config),
      };
    },
    layer({ mixerNorm, mixer: { input, output }, ...mlp }, stream, { cos, sin, keyRanges }, index) {
      const extras = { cos, sin, keyRanges: fullLayers.includes(index) ? undefined : keyRanges };
      const mixed = normedBranch(stream, mixerNorm, NORM, input, (x) =>
        output.forward(attend(input.forward(x), config, extras)),
      );
      return swigluBranch(mixed, mlp, NORM);
    },
    last({ weight, ...merger }, stream) {
      const places: number[] = [];
      for (const [place, token] of order.entries()) places[token] = place;
      return rowsOf(merged(addRmsNorm({ ...stream, weight }, NORM).data as Half, merger), places);
    },
  };
}
