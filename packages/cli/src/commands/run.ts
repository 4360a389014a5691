import { existsSync } from "node:fs";
import {
  device as deviceNamed,
  listTensors,
  type Op,
  saveTensors,
  type TensorEntry,
  type UnreadableEntry,
  WarpfuseError,
} from "@warpfuse/core";
import {
  Checkpoint,
  callForResults,
  expectNoTensorLost,
  expectSafetensorsName,
  expectWritableFile,
  formatError,
  isAmongFiles,
  isRecord,
  listed,
  loadEntries,
  parseJson,
  resultNames,
  show,
  showShape,
} from "@warpfuse/core/kit";
import { installedOps, UsageError, unknownOp } from "../installedKernels.ts";
import { printable, progress } from "../output.ts";

function badInput(message: string): WarpfuseError {
  return new WarpfuseError("ERR_ARGUMENT", message);
}

function readable(entry: TensorEntry | UnreadableEntry): TensorEntry {
  if ("problem" in entry) throw formatError(`${entry.path}: ${entry.problem}`);
  return entry;
}

/** The tensor that `name=file` or `name=file:key` stands for. Its file is added to `paths`. */
async function namedEntry(name: string, source: string, paths: Set<string>): Promise<TensorEntry> {
  const colons = [...source.matchAll(/:/g)].map((match) => match.index);
  const split = existsSync(source)
    ? undefined
    : (colons.find((at) => existsSync(source.slice(0, at))) ?? colons.at(-1));
  const [path, key] = split === undefined ? [source, undefined] : [source.slice(0, split), source.slice(split + 1)];
  paths.add(path);
  const { entries, unreadable = [] } = await listTensors(path);
  const all = [...entries, ...unreadable];
  const entry = key === undefined && all.length === 1 ? all[0] : all.find((it) => it.name === (key ?? name));
  if (entry) return readable(entry);
  throw badInput(`${path}: there is no tensor named ${show(key ?? name)}; \`warpfuse inspect\` lists them`);
}

/** Finds each input's tensor from the files' headers. `name=` forms win over tensors that merely have the name. */
async function findInputs(op: Op, sources: readonly string[], paths: Set<string>): Promise<Map<string, TensorEntry>> {
  const known = Object.keys(op.definition.inputs);
  const found = new Map<string, TensorEntry[]>();
  const named = new Map<string, TensorEntry[]>();
  const add = (map: typeof found, name: string, entry: TensorEntry) => map.set(name, [...(map.get(name) ?? []), entry]);
  for (const source of sources) {
    const [, name, file] = (!existsSync(source) && source.match(/^(\w+)=(.+)$/s)) || [];
    if (name === undefined) {
      paths.add(source);
      const { entries, unreadable = [] } = await listTensors(source, (it) => known.includes(it));
      for (const entry of [...entries, ...unreadable]) add(found, entry.name, readable(entry));
    } else if (known.includes(name)) {
      add(named, name, await namedEntry(name, file, paths));
    } else {
      throw badInput(`${op.name} has no input named ${name}; it takes ${listed(known, "and")}`);
    }
  }
  const chosen = new Map<string, TensorEntry>();
  for (const [name, entries] of new Map([...found, ...named])) {
    if (entries.length > 1)
      throw badInput(
        `${name} is in ${listed(
          entries.map((it) => it.path),
          "and",
        )}; pick one with ${name}=FILE`,
      );
    chosen.set(name, entries[0]);
  }
  const missing = known.filter((name) => !chosen.has(name) && !op.definition.inputs[name].optional);
  if (missing.length === 0) return chosen;
  throw badInput(`${op.name} needs ${listed(missing, "and")}; name a tensor as ${missing[0]}=FILE:KEY`);
}

function parseOptions(text: string): Record<string, unknown> {
  let options: unknown;
  try {
    options = parseJson(Buffer.from(text), "it");
  } catch (error) {
    throw new UsageError(`--options must be a JSON object, but ${(error as Error).message}`);
  }
  if (isRecord(options)) return options;
  throw new UsageError(`--options must be a JSON object, but is ${show(text)}`);
}

/** Results that replace a file of the inputs keep its metadata. */
async function metadataToKeep(output: string, inputs: Iterable<string>): Promise<Record<string, string>> {
  const checkpoints = await Promise.all([...inputs].map((path) => Checkpoint.open(path)));
  const paths = checkpoints.flatMap((it) => it.paths);
  return (await isAmongFiles(output, paths)) ? (await listTensors(output)).metadata : {};
}

export async function run(
  name: string,
  sources: string[],
  flags: { output: string; options: string; device?: string },
): Promise<void> {
  const ops = await installedOps();
  const op = ops.find((it) => it.name === name);
  if (!op)
    throw unknownOp(
      name,
      ops.map((it) => it.name),
    );
  const options = parseOptions(flags.options);
  expectSafetensorsName(flags.output);
  await expectWritableFile(flags.output);
  const paths = new Set<string>();
  const entries = await findInputs(op, sources, paths);
  const device = deviceNamed(flags.device);

  using status = progress(`${name} on ${device.info.name}`);
  const loaded = await loadEntries([...entries.values()], device);
  const inputs = Object.fromEntries([...entries.keys()].map((input, i) => [input, loaded[i]]));
  const updated = Object.entries(inputs).filter(([input]) => op.definition.inputs[input].mutable);
  const names = [...resultNames(op, inputs, options), ...updated.map(([input]) => input)];
  await expectNoTensorLost(flags.output, (it) => names.includes(it));
  const metadata = await metadataToKeep(flags.output, paths);
  const results = { ...callForResults(op, { inputs, options }), ...Object.fromEntries(updated) };
  await saveTensors(flags.output, results, { metadata });
  status[Symbol.dispose]();
  const written = Object.entries(results).map(([key, { dtype, shape }]) => `${key} ${dtype} ${showShape(shape)}`);
  console.log(printable(`${flags.output}: ${written.join(", ")}, computed on ${device.id}`));
}
