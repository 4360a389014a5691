// What the generations of Qwen's tower share: patches, attention's weights and angles, and the merger.
import { type Device, type FloatDType, scope, type Tensor } from "@warpfuse/core";
import { floatGemm } from "@warpfuse/float-gemm";
import { type LinearLayer, ProjectionRule, TensorRule } from "@warpfuse/layers";
import { copyRows, erfGelu, type RopeTable, ropeTable, scaledAdd } from "@warpfuse/ops";
import type { FittedPicture, Grid } from "../Pixels.ts";
import type { Processor } from "../processor.ts";
import type { Half } from "./StagedPass.ts";
import type { TowerConfig } from "./TowerConfig.ts";

export const NORM = { eps: 1e-6 };

/** The start of the tower's names, in the naming that the `stored` tensors show. */
export const rootOf = (stored: readonly string[]): string =>
  stored.map((it) => /^(.*\bvisual\.)patch_embed\./.exec(it)?.[1]).find(Boolean) ?? "visual.";

export const blocksOf = (root: string, { layers }: TowerConfig): string[] =>
  Array.from({ length: layers }, (_, i) => `${root}blocks.${i}.`);

export const linear = (at: string, name: string, inputs: number, outputs: number): ProjectionRule =>
  new ProjectionRule(at, { [name]: outputs }, inputs, { hasBias: true });

export const filtersRule = (root: string, { width, frames, patch }: TowerConfig): TensorRule =>
  new TensorRule(`${root}patch_embed.proj.weight`, [width, 3, frames, patch, patch]);

export const attentionRules = (at: string, { width }: TowerConfig): Record<"input" | "output", ProjectionRule> => ({
  input: linear(at, "attn.qkv", width, 3 * width),
  output: linear(at, "attn.proj", width, width),
});

export function mergerRules(
  at: string,
  [up, down]: readonly [string, string],
  { width, outWidth, merge }: TowerConfig,
): Record<"up" | "down", ProjectionRule> {
  const joined = merge ** 2 * width;
  return { up: linear(at, up, joined, joined), down: linear(at, down, joined, outWidth) };
}

/** From normed patches to one row for each token. */
export function merged(x: Half, { up, down }: Record<"up" | "down", LinearLayer>, out?: Half): Half {
  return down.forward(erfGelu({ x: up.forward(x.reshape([-1, up.inputs])) }), { out });
}

/** Each patch's row and column, for `tokens` that are numbered row by row. */
export function patchPositions(tokens: Iterable<number>, { columns }: Grid, merge: number): number[][] {
  const positions: number[][] = [];
  for (const token of tokens) {
    const top = Math.floor(token / columns) * merge;
    const left = (token % columns) * merge;
    for (let i = 0; i < merge ** 2; i++) positions.push([top + Math.floor(i / merge), left + (i % merge)]);
  }
  return positions;
}

/** The host computes the angles of each coordinate once, and the device deals them out to the patches. */
export function anglesOf(device: Device, positions: number[][], { headSize, theta }: TowerConfig): RopeTable {
  const coordinates = new Int32Array(2 * positions.length).map((_, i) => positions[i >> 1][i & 1]);
  const length = coordinates.reduce((most, it) => Math.max(most, it), 0) + 1;
  return scope(() => {
    const table = ropeTable(device, [...Array(length).keys()], { axes: [headSize / 2], theta });
    const from = device.fromBytes(coordinates, [coordinates.length], "int32");
    const [cos, sin] = [table.cos, table.sin].map((it) => {
      // `copyRows` moves 32-bit words, whatever they mean.
      const target = device.empty([coordinates.length, headSize / 4], "int32");
      copyRows({ source: it.view("int32"), target, from });
      return target.view("float32").reshape([positions.length, -1]);
    });
    return { cos, sin };
  });
}

/** `[patches, width]`, token by token. The device cuts and normalises the picture, so the host only sends its bytes. */
export function embeddedPatches(
  { filters, bias }: { readonly filters: Tensor<FloatDType>; readonly bias?: Tensor<FloatDType> },
  { pixels, grid: { rows, columns } }: FittedPicture,
  { width, patch, frames, merge }: TowerConfig,
  { factors, offsets }: Processor,
): Half {
  const { device } = filters;
  const area = patch * patch;
  const count = rows * columns * merge ** 2;
  return scope(() => {
    const bytes = device.fromBytes(pixels, [rows, merge, patch, columns, merge, patch, 3], "uint8");
    const values = device.empty([count, 3, frames, area], "bfloat16");
    for (const [channel, factor] of factors.entries()) {
      scope(() => {
        const plane = bytes.select(6, channel).permute(0, 3, 1, 4, 2, 5).contiguous();
        const y = plane.reshape([count, area]).cast("float32");
        const x = device.empty(y.shape, "float32").fill(offsets[channel]);
        scaledAdd({ x, y, scale: device.empty([area], "float32").fill(factor) }, { out: x });
        // A still picture is the same in every frame.
        for (let frame = 0; frame < frames; frame++) values.select(1, channel).select(1, frame).copyFrom(x);
      });
    }
    return floatGemm({ a: values.reshape([count, -1]), weight: filters.cast("bfloat16").reshape([width, -1]), bias });
  });
}
