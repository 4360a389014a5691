import { readFileSync } from "node:fs";
import type { DeviceInfo } from "../runtime/Backend.ts";
import type { CheckedCall } from "./checkCall.ts";
import type { Config, OpDefinition, Problem } from "./OpDefinition.ts";
import { isHopper } from "./targets.ts";
import { readTuned, type TuningKey } from "./tuningCache.ts";

/** Where a plan's config came from. */
export type ConfigSource = "explicit" | "cache" | "table" | "heuristic";

interface TableRow {
  readonly op: string;
  readonly problem: Problem;
  readonly config: Config;
}

/** `rows` serve every Hopper GPU but those that `otherCards` names. */
interface Table {
  readonly rows: readonly TableRow[];
  readonly otherCards?: Readonly<Record<string, readonly TableRow[]>>;
}

const tables = new Map<URL, Table>();

/** Sizes are compared by ratio; everything else must be equal. */
function distance(first: Problem, second: Problem): number {
  return Object.entries(first).reduce((product, [name, value]) => {
    const other = second[name];
    if (value === other) return product;
    return typeof value === "number" && typeof other === "number"
      ? product * Math.max(value / other, other / value)
      : Infinity;
  }, 1);
}

function nearestRow(url: URL, { op, problem, gpu }: TuningKey, reach = 16): Config | undefined {
  const table: Table = tables.get(url) ?? JSON.parse(readFileSync(url, "utf8"));
  tables.set(url, table);
  const ofCard = table.otherCards?.[gpu] ?? table.rows;
  const rows = ofCard.filter((row) => row.op === op && distance(problem, row.problem) <= reach);
  return rows.sort((a, b) => distance(problem, a.problem) - distance(problem, b.problem))[0]?.config;
}

/** Undefined for a call that has nothing to tune, or whose caller set a tuned knob. */
export function tuningKey({ name, tuning }: OpDefinition, call: CheckedCall, gpu: DeviceInfo): TuningKey | undefined {
  if (!tuning || gpu.smCount === 0 || tuning.knobs.some((knob) => knob in call.config)) return undefined;
  return { op: name, version: tuning.version, gpu: gpu.name, problem: tuning.problem(call.inputs, call.options) };
}

/** The measured configs for a call, the most trusted first. */
export function* measuredConfigs(
  definition: OpDefinition,
  call: CheckedCall,
  gpu: DeviceInfo,
): Generator<[ConfigSource, Config]> {
  const key = tuningKey(definition, call, gpu);
  if (!key) return;
  const cached = readTuned(key, definition);
  if (cached) yield ["cache", cached];
  const shipped =
    isHopper(gpu) && definition.tuning?.table && nearestRow(definition.tuning.table, key, definition.tuning.reach);
  if (shipped) yield ["table", shipped];
}
