// Checks a LoRA file against a model. Of its tensors only the alphas are read.
import type { Stats } from "node:fs";
import { stat } from "node:fs/promises";
import { device, listTensors, type TensorListing, WarpfuseError } from "@warpfuse/core";
import {
  attributed,
  expectKeys,
  fileError,
  formatError,
  loadEntries,
  product,
  STORED_FLOATS,
  sameShape,
  shapeError,
  show,
  showShape,
  unexpected,
} from "@warpfuse/core/kit";
import { flattened, isOfTextEncoder, otherMethodOf, parseKey, type Role } from "./loraKeys.ts";
import type { Target, Targets } from "./loraTargets.ts";
import { peftScale } from "./peftScale.ts";

/** A LoRA that a request asks for. */
export interface LoraChoice {
  /** A safetensors file in PEFT's, kohya's or ComfyUI's naming. */
  readonly path: string;
  /** What its update is multiplied by. Default: 1. */
  readonly strength?: number | undefined;
}

export type Entry = TensorListing["entries"][number];
type Entries = Partial<Record<Role, Entry>>;

/** What one file does to one layer. */
export interface Change {
  readonly target: Target;
  readonly entries: Omit<Entries, "alpha">;
  /** `alpha / rank` */
  readonly scale: number;
}

export interface Lora {
  readonly path: string;
  readonly strength: number;
  /** Differs once the file has been written again. */
  readonly version: string;
  readonly changes: readonly Change[];
}

const MOST_LORAS = 16;
const MOST_STRENGTH = 100;
const MOST_ALPHA = 1e9;

/** Every key under its layer. One that has none is an error. */
function entriesByTarget({ entries, unreadable = [] }: TensorListing, targets: Targets): Map<Target, Entries> {
  const names = [...entries, ...unreadable].map((it) => it.name);
  if (names.length === 0) throw formatError("it holds no tensors");
  const foreign = names.find(otherMethodOf);
  if (foreign) throw formatError(`${show(foreign)} is of ${otherMethodOf(foreign)}, and only plain LoRA is supported`);
  for (const { name, problem } of unreadable) throw formatError(`${show(name)} cannot be read: ${problem}`);

  const found = new Map<Target, Entries>();
  const unmatched: string[] = [];
  for (const entry of entries) {
    const key = parseKey(entry.name);
    const target = key && targets.get(flattened(key.layer));
    if (!key || !target) {
      unmatched.push(entry.name);
      continue;
    }
    const twin = found.get(target)?.[key.role];
    if (twin) throw formatError(`${show(twin.name)} and ${show(entry.name)} are the same part of one layer's update`);
    found.set(target, { ...found.get(target), [key.role]: entry });
  }
  if (unmatched.length === 0) return found;
  const [first] = unmatched;
  const more = unmatched.length > 1 ? `, nor do ${unmatched.length - 1} more of its ${entries.length} keys` : "";
  const cause = whyUnmatched(unmatched);
  throw formatError(`${show(first)} matches no layer of the transformer${more}; ${cause}`);
}

function whyUnmatched(keys: readonly string[]): string {
  if (keys.every(isOfTextEncoder)) return "LoRAs of text encoders are not supported, so save the file without them";
  return keys.some(parseKey) ? "it may be for another model" : "that is not how a LoRA's tensors are named";
}

function checkShapes({ shape, isLinear }: Target, entries: Entries): void {
  const { down, up } = entries;
  const [outputs, inputs] = shape;
  const rank = down?.shape[0] || 1;
  const shapes: Partial<Record<Role, readonly number[]>> = isLinear
    ? { down: [rank, inputs], up: [outputs, rank], upBias: [outputs], diff: shape, diffBias: [outputs] }
    : { diff: shape };
  for (const [role, { name, dtype, shape: own }] of Object.entries(entries)) {
    const wanted = shapes[role as Role];
    if (!isLinear && !wanted) throw formatError(`${show(name)} is for a linear layer, but names a norm`);
    if (!role.startsWith("diff") && !(down && up))
      throw formatError(`${show(name)} lacks its ${down ? "up (lora_B)" : "down (lora_A)"} matrix`);
    if (wanted ? !sameShape(own, wanted) : product(own) !== 1) {
      const shapes = `has the shape ${showShape(own)}, but needs ${showShape(wanted ?? [])}`;
      throw shapeError(`${show(name)} ${shapes}; it may be for another model`);
    }
    if (wanted && !STORED_FLOATS.includes(dtype))
      throw formatError(`${show(name)} is ${dtype}; expected floats of 16 bits or more`);
  }
}

async function readAlphas(entries: readonly Entry[]): Promise<Map<Entry, number>> {
  const tensors = await loadEntries(entries, device("cpu"));
  try {
    const alphas = (await Promise.all(tensors.map((it) => it.toArray()))).map(([it]) => Number(it));
    const bad = alphas.findIndex((it) => !(Math.abs(it) <= MOST_ALPHA));
    if (bad >= 0) throw formatError(`${show(entries[bad].name)} is ${alphas[bad]}, which cannot be an alpha`);
    return new Map(entries.map((it, i) => [it, alphas[i]]));
  } finally {
    for (const it of tensors) it.dispose();
  }
}

const versionOf = ({ dev, ino, size, ctimeMs }: Stats): string => [dev, ino, size, ctimeMs].join();

/** A trainer may write a file again while its request waits, and the tensors then lie elsewhere in it. */
export async function expectUnchanged({ path, version }: Lora): Promise<void> {
  if ((await stat(path).then(versionOf, () => undefined)) !== version)
    throw new WarpfuseError("ERR_FILE", `LoRA: ${path}: it changed during the request; try again`);
}

async function readLora(path: string, strength: number, targets: Targets): Promise<Lora> {
  try {
    const file = await stat(path);
    if (file.isDirectory()) throw new WarpfuseError("ERR_FILE", "it is a folder; give the safetensors file in it");
    const listing = await listTensors(path);
    const layers = [...entriesByTarget(listing, targets)];
    for (const [target, entries] of layers) checkShapes(target, entries);
    const configured = await peftScale(path, listing.metadata);
    const alphas = await readAlphas(layers.flatMap(([, it]) => it.alpha ?? []));
    const changes = layers.map(([target, { alpha, ...entries }]): Change => {
      const { down } = entries;
      if (!down) return { target, entries, scale: 1 };
      const [rank] = down.shape;
      const scale = alpha ? Number(alphas.get(alpha)) / rank : configured(parseKey(down.name)?.layer ?? "", rank);
      return { target, entries, scale };
    });
    return { path, strength, version: versionOf(file), changes };
  } catch (error) {
    throw attributed("LoRA", fileError(path, error));
  }
}

/** Checks them all, and gives those that have any strength. */
export async function readLoras(choices: readonly LoraChoice[] = [], targets: () => Targets): Promise<Lora[]> {
  if (!Array.isArray(choices) || choices.length > MOST_LORAS)
    throw unexpected("loras", `a list of at most ${MOST_LORAS}`, choices);
  const loras: Lora[] = [];
  for (const [i, choice] of choices.entries()) {
    expectKeys(`loras[${i}]`, choice as unknown, ["path", "strength"]);
    const { path, strength = 1 } = choice;
    if (typeof path !== "string" || path === "") throw unexpected(`loras[${i}].path`, "a file's path", path);
    if (typeof strength !== "number" || !(Math.abs(strength) <= MOST_STRENGTH))
      throw unexpected(`loras[${i}].strength`, `a number from -${MOST_STRENGTH} to ${MOST_STRENGTH}`, strength);
    loras.push(await readLora(path, strength, targets()));
  }
  return loras.filter((it) => it.strength !== 0);
}
