import { device, WarpfuseError } from "@warpfuse/core";
import {
  expectArguments,
  expectDims,
  formatError,
  listed,
  STORED_FLOATS,
  show,
  type TensorSpec,
} from "@warpfuse/core/kit";
import { foreignTensor, unexpectedTensors } from "#checkpoint-kit";
import { layerOf, type StoredFormats, storedFormats } from "./storedFormats.ts";
import type { WeightSource } from "./WeightSource.ts";
import { tensorsOf, type WeightTable } from "./WeightTable.ts";

function some(names: readonly string[]): string {
  return show(names[0]) + (names.length > 1 ? ` and ${names.length - 1} more` : "");
}

/** AutoGPTQ gave every layer a bias, of zeros where the model has none. */
async function isEmptyBias(name: string, source: WeightSource): Promise<boolean> {
  if (!name.endsWith(".bias") || !source.headers.has(`${layerOf(name)}.qweight`)) return false;
  using bias = await source.read(name, device("cpu"));
  return (await bias.toBytes()).every((it) => it === 0);
}

/** As `checkWeights`, but it gives the tensors that have no place in the table, for the caller to refuse in its words. */
export async function matchTable(
  table: WeightTable,
  source: WeightSource,
  harmless: RegExp | undefined,
): Promise<{ stored: StoredFormats; unused: string[] }> {
  const { headers } = source;
  const stored = await storedFormats(table, source);
  const wanted = new Map(tensorsOf(table).map(({ name, shape }) => [name, shape]));
  // Finding a layer's format has accounted for every tensor under it but the bias.
  const isOfFormat = (name: string): boolean => !name.endsWith(".bias") && stored.has(`${layerOf(name)}.weight`);
  const unused: string[] = [];
  for (const name of headers.keys()) {
    const isKnown = wanted.has(name) || isOfFormat(name) || harmless?.test(name);
    if (!isKnown && !(await isEmptyBias(name, source))) unused.push(name);
  }
  // A foreign format explains the odd dtypes and missing weights that come with it.
  if (unused.some(foreignTensor)) throw unexpectedTensors(unused);
  const missing: string[] = [];
  for (const [name, shape] of wanted) {
    const found = stored.get(name) ?? headers.get(name);
    if (!found) missing.push(name);
    else if (!("weightFormat" in found || STORED_FLOATS.includes(found.dtype)))
      throw new WarpfuseError("ERR_DTYPE", `${show(name)} must be ${listed(STORED_FLOATS)}, but is ${found.dtype}`);
    expectDims(show(name), found as TensorSpec | undefined, shape);
  }
  if (missing.length === 0) return { stored, unused };
  const kin = unused.find((it) => it.endsWith(`.${missing[0]}`) || missing[0].endsWith(`.${it}`));
  throw formatError(`the checkpoint lacks ${some(missing)}${kin ? `, but holds ${show(kin)}` : ""}`);
}

/**
 * Refuses, by the headers alone, a source that holds anything but the table's tensors, what their formats need and
 * `harmless` ones. Gives the formats of the layers that are stored quantised.
 */
export async function checkWeights(
  table: WeightTable,
  source: WeightSource,
  harmless?: RegExp,
): Promise<StoredFormats> {
  expectArguments("checkWeights", arguments, 3);
  const { stored, unused } = await matchTable(table, source, harmless);
  if (unused.length > 0) throw formatError(`the checkpoint holds ${some(unused)}, for which its config has no place`);
  return stored;
}
