// What the readers of four-bit layers share.
import { device } from "@warpfuse/core";
import { ceilDiv, formatError, listed, show } from "@warpfuse/core/kit";
import { type CheckpointLayout, columnOrder, type ScaleDType } from "@warpfuse/w4a16-gemm";
import type { LayerTensors, LinearFormat } from "#checkpoint-kit";
import { notCovered } from "./declarations.ts";
import { readIntegers } from "./headers.ts";

/** The kernel shuffles this many columns together. */
export const CHUNK = 32;

export const INT4_GROUPS = [128, 64, 32] as const;

export interface FourBitSettings {
  readonly layout: CheckpointLayout;
  /** The columns that share a scale. Absent where a whole row does. */
  readonly group: number | undefined;
  readonly scaleDtype: ScaleDType;
  readonly hasZeros: boolean;
  readonly hasGlobalScale: boolean;
  /** The columns sorted by their groups, where those are scattered over the row. */
  readonly order?: Int32Array;
}

/** Its tensors' roles are the names of `packW4`'s inputs. */
export type FourBitFormat = LinearFormat & FourBitSettings;

export function expectWholeChunks({ prefix }: LayerTensors, inputs: number): void {
  if (inputs > 0 && inputs % CHUNK === 0) return;
  throw notCovered(`${show(prefix)} has ${inputs} inputs, but four-bit layers need a multiple of ${CHUNK}`);
}

/** The size of each of `count` numbers that fill `words` words, the last one perhaps in part. */
export function bitsOf(words: number, count: number): number {
  return [4, 8].find((bits) => ceilDiv(count * bits, 32) === words) ?? (32 * words) / count;
}

/** The tag of the format for a layer of packed integers. */
export function tagOfIntegers({ prefix }: LayerTensors, bits: number, hasZeros: boolean): "w4a16" | "w8a16" {
  if (bits === 4) return "w4a16";
  if (bits === 8 && !hasZeros) return "w8a16";
  const problem = `holds packed integers of ${bits} bits${hasZeros ? " with zero points" : ""}`;
  throw notCovered(`${show(prefix)} ${problem}, but only 4 bits, or 8 without zero points, are supported`);
}

interface GroupingTensors {
  readonly scales: string;
  /** Of the scales in a row. */
  readonly count: number;
  /** The map of columns to groups. */
  readonly index: string;
  /** The config's field that says that groups are scattered over the row, so that the map must be there. */
  readonly scatteredBy: string | undefined;
}

/** The grouping of a layer of integers, from its count of scales in a row and its map of columns to groups, if it has one. */
export async function readGrouping(
  layer: LayerTensors,
  inputs: number,
  { scales, count, index, scatteredBy }: GroupingTensors,
): Promise<Pick<FourBitSettings, "group" | "order" | "scaleDtype">> {
  expectWholeChunks(layer, inputs);
  const group = count === 1 ? undefined : INT4_GROUPS.find((it) => ceilDiv(inputs, it) === count);
  if (count !== 1 && !group) {
    const sizes = listed([...INT4_GROUPS.map(String), "a whole row"]);
    throw notCovered(`${show(layer.prefix)} has ${count} scales for ${inputs} inputs, but a group must be ${sizes}`);
  }
  const scaleDtype = layer.headerOf(scales).dtype === "float16" ? "float16" : "bfloat16";
  const groups = layer.names.includes(index) ? await readIntegers(layer, index, inputs) : undefined;
  // compressed-tensors fills an unused map with -1.
  if (groups?.some((it) => it !== -1))
    return { group, scaleDtype, order: await orderOf(groups, group ?? inputs, layer.nameOf(index)) };
  if (group && scatteredBy)
    throw formatError(`the checkpoint lacks the groups in ${show(layer.nameOf(index))}, which ${scatteredBy} needs`);
  return { group, scaleDtype, order: undefined };
}

async function orderOf(groups: Int32Array, group: number, name: string): Promise<Int32Array | undefined> {
  if (groups.every((it, i) => it === Math.floor(i / group))) return undefined;
  using index = device("cpu").tensor(groups, [groups.length], "int32");
  using order = await columnOrder(index, group).catch(() => {
    throw formatError(`${show(name)} must give ${group} columns to each group, counting from group 0`);
  });
  return await order?.toArray();
}
