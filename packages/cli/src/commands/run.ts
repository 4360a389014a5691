import { existsSync } from "node:fs";
import {
  device as deviceNamed,
  listTensors,
  type Op,
  saveTensors,
  type TensorEntry,
  WarpfuseError,
} from "@warpfuse/core";
import { callForResults, isRecord, listed, loadEntries, parseJson, show, showShape } from "@warpfuse/core/kit";
import { installedKernels, UsageError, unknownOp } from "../installedKernels.ts";
import { printable, progress } from "../output.ts";

function badInput(message: string): WarpfuseError {
  return new WarpfuseError("ERR_ARGUMENT", message);
}

/** The tensor that `name=file` or `name=file:key` stands for. */
async function namedEntry(name: string, source: string): Promise<TensorEntry> {
  const colons = [...source.matchAll(/:/g)].map((match) => match.index);
  const split = existsSync(source)
    ? undefined
    : (colons.find((at) => existsSync(source.slice(0, at))) ?? colons.at(-1));
  const [path, key] = split === undefined ? [source, undefined] : [source.slice(0, split), source.slice(split + 1)];
  const { entries } = await listTensors(path);
  const entry =
    key === undefined && entries.length === 1 ? entries[0] : entries.find((it) => it.name === (key ?? name));
  if (entry) return entry;
  throw badInput(`${path}: there is no tensor named ${show(key ?? name)}; \`warpfuse inspect\` lists them`);
}

/** Finds each input's tensor from the files' headers. `name=` forms win over tensors that merely have the name. */
async function findInputs(op: Op, sources: readonly string[]): Promise<Map<string, TensorEntry>> {
  const known = Object.keys(op.definition.inputs);
  const [found, named] = [new Map<string, TensorEntry[]>(), new Map<string, TensorEntry[]>()];
  const add = (map: typeof found, name: string, entry: TensorEntry) => map.set(name, [...(map.get(name) ?? []), entry]);
  for (const source of sources) {
    const [, name, file] = (!existsSync(source) && source.match(/^(\w+)=(.+)$/s)) || [];
    if (name === undefined) {
      for (const entry of (await listTensors(source, (it) => known.includes(it))).entries)
        add(found, entry.name, entry);
    } else if (known.includes(name)) {
      add(named, name, await namedEntry(name, file));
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
  try {
    const options = parseJson(Buffer.from(text), "--options");
    if (isRecord(options)) return options;
  } catch {}
  throw new UsageError(`--options must be a JSON object, but is ${show(text)}`);
}

export async function run(
  name: string,
  sources: string[],
  flags: { output: string; options: string; device?: string },
): Promise<void> {
  const ops = (await installedKernels()).flatMap((kernel) => kernel.ops);
  const op = ops.find((it) => it.name === name);
  if (!op)
    throw unknownOp(
      name,
      ops.map((it) => it.name),
    );
  const options = parseOptions(flags.options);
  const entries = await findInputs(op, sources);
  const device = deviceNamed(flags.device);

  using status = progress(`${name} on ${device.info.name}`);
  const loaded = await loadEntries([...entries.values()], device);
  const inputs = Object.fromEntries([...entries.keys()].map((input, i) => [input, loaded[i]]));
  const updated = Object.entries(inputs).filter(([input]) => op.definition.inputs[input].mutable);
  const results = { ...callForResults(op, { inputs, options }), ...Object.fromEntries(updated) };
  await saveTensors(flags.output, results);
  status[Symbol.dispose]();
  const written = Object.entries(results).map(([key, { dtype, shape }]) => `${key} ${dtype} ${showShape(shape)}`);
  console.log(printable(`${flags.output}: ${written.join(", ")}, computed on ${device.id}`));
}
