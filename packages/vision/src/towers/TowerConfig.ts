import { attempt, parseWith } from "@warpfuse/core/kit";
import { checkedHeads, type Heads } from "@warpfuse/layers";
import { z } from "zod";

export const size = z
  .int()
  .min(1)
  .max(2 ** 20);
export const width = size.multipleOf(8);
export const depth = z.int().min(0).max(1024);

export const readJson = <T>(schema: z.ZodType<T>, json: unknown, file: string): T =>
  attempt(file, () => parseWith(schema, json, "", "ERR_FORMAT"));

/** What every generation's `vision_config` has. The defaults are transformers'. */
export const TOWER = z.object({
  depth,
  hidden_size: width,
  intermediate_size: size,
  num_heads: size.default(16),
  in_channels: z.literal(3).optional(),
  in_chans: z.literal(3).optional(),
  out_hidden_size: width.default(3584),
  patch_size: size.max(64).multipleOf(2),
  temporal_patch_size: size.max(8).default(2),
  spatial_merge_size: size.max(8).default(2),
  rope_parameters: z
    .strictObject({ rope_type: z.enum(["default", "axial"]).optional(), rope_theta: z.number().min(1).optional() })
    .nullish(),
});

/** A patch is `patch` pixels square in each of `frames` frames, and a token is `merge` patches square. */
export interface Patching {
  readonly patch: number;
  readonly frames: number;
  readonly merge: number;
}

export interface TowerConfig extends Heads, Patching {
  readonly width: number;
  readonly mlpWidth: number;
  /** The text model's width. */
  readonly outWidth: number;
  readonly layers: number;
  readonly theta: number | undefined;
}

export function towerConfigOf(it: z.infer<typeof TOWER>, file: string): TowerConfig {
  return {
    ...checkedHeads(file, it.num_heads, it.hidden_size / it.num_heads),
    width: it.hidden_size,
    mlpWidth: it.intermediate_size,
    outWidth: it.out_hidden_size,
    layers: it.depth,
    patch: it.patch_size,
    frames: it.temporal_patch_size,
    merge: it.spatial_merge_size,
    theta: it.rope_parameters?.rope_theta,
  };
}
