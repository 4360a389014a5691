import type { Tensor, TensorFile } from "@warpfuse/core";
import {
  Checkpoint,
  expectTensor,
  formatError,
  isRecord,
  loadEntries,
  retain,
  show,
  unexpected,
} from "@warpfuse/core/kit";

/** The tensors of one layer of a checkpoint, by the rest of their names. */
export interface LayerTensors {
  readonly prefix: string;
  readonly file: TensorFile;
  /** Of all that the checkpoint holds under the layer, loaded or not. */
  readonly names: readonly string[];
  nameOf(name: string): string;
  /** These two give loaded tensors alone. */
  optional(name: string): Tensor | undefined;
  required(name: string): Tensor;
  /** Of one of `names`. */
  headerOf(name: string): { readonly dtype: string; readonly shape: readonly number[]; readonly byteLength: number };
  /** These two read a tensor from its file if it was not loaded. The caller disposes what `fetch` gives. */
  bytesOf(name: string): Promise<Uint8Array>;
  fetch(name: string): Promise<Tensor>;
  /** The prefix most like this one, among those that have a tensor with one of these names. */
  nearestPrefix(names: readonly string[]): string | undefined;
}

/** The names of the loaded tensors, and of those that were left in their checkpoint. */
export function everyName({ tensors, metadata }: TensorFile): string[] {
  return [...new Set([...Object.keys(tensors), ...(Checkpoint.of(metadata)?.others ?? [])])];
}

function nearestPrefix(file: TensorFile, prefix: string, names: readonly string[]): string | undefined {
  const counts = new Map<string, number>();
  for (const whole of everyName(file)) {
    const name = names.find((it) => whole === it || whole.endsWith(`.${it}`));
    const found = name && whole.slice(0, -name.length).slice(0, -1);
    if (found !== undefined) counts.set(found, (counts.get(found) ?? 0) + 1);
  }
  const words = new Set(prefix.split("."));
  const shared = (other: string): number => new Set(other.split(".").filter((it) => words.has(it))).size;
  return [...counts].sort(([a, inA], [b, inB]) => shared(b) - shared(a) || inB - inA)[0]?.[0];
}

export function tensorsUnder(file: TensorFile, prefix: string): LayerTensors {
  if (!isRecord(file?.tensors) || !isRecord(file.metadata))
    throw unexpected("the file", "{ tensors, metadata } from loadTensors", file);
  if (typeof prefix !== "string") throw unexpected("the prefix", "a string", prefix);
  const nameOf = (name: string): string => (prefix === "" ? name : `${prefix}.${name}`);
  const start = nameOf("");
  const checkpoint = Checkpoint.of(file.metadata);
  const loaded = Object.keys(file.tensors).flatMap((it) => (it.startsWith(start) ? it.slice(start.length) : []));
  const left = checkpoint?.othersStartingWith(start).map((it) => it.slice(start.length)) ?? [];

  function optional(name: string): Tensor | undefined {
    if (!Object.hasOwn(file.tensors, nameOf(name))) return undefined;
    expectTensor(show(nameOf(name)), file.tensors[nameOf(name)]);
    return file.tensors[nameOf(name)];
  }
  function required(name: string): Tensor {
    const tensor = optional(name);
    if (tensor) return tensor;
    if (left.includes(name)) throw formatError(`${show(nameOf(name))} is in the checkpoint, but was not loaded`);
    const similar = Object.keys(file.tensors).find((it) => it.endsWith(nameOf(name)));
    const near = loaded.length + left.length === 0 ? nearestPrefix(file, prefix, [name]) : undefined;
    const other = similar ?? (near === "" ? name : near && `${near}.${name}`);
    throw formatError(`there is no tensor named ${show(nameOf(name))}${other ? `, but there is ${show(other)}` : ""}`);
  }
  const leftIn = (name: string): Checkpoint | undefined =>
    left.includes(name) && !loaded.includes(name) ? checkpoint : undefined;

  return {
    prefix,
    file,
    nameOf,
    optional,
    required,
    names: [...new Set([...loaded, ...left])],
    headerOf: (name) => leftIn(name)?.entry(nameOf(name)) ?? required(name),
    bytesOf: (name) =>
      leftIn(name)?.read(nameOf(name), (entry, stored) => stored.read(entry.byteOffset, entry.byteLength)) ??
      required(name).toBytes(),
    async fetch(name) {
      const origin = leftIn(name);
      if (!origin || loaded.length === 0) return retain(required(name));
      const { device } = required(loaded[0]);
      return origin.read(nameOf(name), async (entry) => (await loadEntries([entry], device))[0]);
    },
    nearestPrefix: (names) => nearestPrefix(file, prefix, names),
  };
}
