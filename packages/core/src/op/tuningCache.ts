// The user's tuning results. Each has a file of its own, so processes that tune at once need no lock and lose nothing.
import { createHash } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { isRecord, show } from "../expectations.ts";
import { fileError, formatError } from "../files/InputFile.ts";
import { parseJson } from "../files/json.ts";
import { writeAtomically } from "../files/writeAtomically.ts";
import { cacheFolder } from "../settings.ts";
import { warn } from "../WarpfuseError.ts";
import { checkConfig } from "./checkCall.ts";
import type { Config, OpDefinition, Problem } from "./OpDefinition.ts";

const FORMAT = 1;
const MOST_BYTES = 2 ** 16;

export interface TuningKey {
  readonly op: string;
  readonly version: number;
  readonly gpu: string;
  readonly problem: Problem;
}

const warnedOf = new Set<string>();

export function cachePath(key: TuningKey): string {
  const facts = [key.version, key.gpu, Object.entries(key.problem).sort()];
  return join(
    cacheFolder(),
    `${key.op}-${createHash("sha256").update(JSON.stringify(facts)).digest("hex").slice(0, 16)}.json`,
  );
}

function parseEntry(bytes: Uint8Array, key: TuningKey, { knobs, tuning }: OpDefinition): Config {
  const entry = parseJson(bytes, "it");
  if (!isRecord(entry) || entry.format !== FORMAT) throw formatError(`its format is not ${FORMAT}`);
  if (!isDeepStrictEqual(entry.key, key)) throw formatError("it is for another call");
  // A file must not be able to set a knob that changes results.
  return checkConfig(Object.fromEntries((tuning?.knobs ?? []).map((name) => [name, knobs[name]])), entry.config);
}

/** Undefined if there is no entry, or, with one warning, if its file cannot be trusted. */
export function readTuned(key: TuningKey, definition: OpDefinition): Config | undefined {
  const path = cachePath(key);
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    if (!stats) return undefined;
    if (!stats.isFile() || stats.size > MOST_BYTES) throw formatError("it is not a file of at most 64 KiB");
    return parseEntry(readFileSync(path), key, definition);
  } catch (error) {
    if (!warnedOf.has(path)) warn(`Ignoring the tuning result ${show(path)}: ${(error as Error).message}. Tune again.`);
    warnedOf.add(path);
    return undefined;
  }
}

export async function writeTuned(key: TuningKey, config: Config): Promise<void> {
  const path = cachePath(key);
  await mkdir(dirname(path), { recursive: true }).catch((error) => Promise.reject(fileError(dirname(path), error)));
  await writeAtomically(path, (file) =>
    file.writeFile(`${JSON.stringify({ format: FORMAT, key, config }, null, 2)}\n`),
  );
}
