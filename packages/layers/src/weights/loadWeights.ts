import { WarpfuseError } from "@warpfuse/core";
import { expectArguments, expectKeys, oneOf, product, show } from "@warpfuse/core/kit";
import { planExperts, runsOfExperts } from "../experts/planExperts.ts";
import { bytesOf } from "../formats/matrices.ts";
import { QUANTIZATIONS, storedEncoding, type WeightQuantization } from "../formats/table.ts";
import { type LoadPlan, runsOf } from "./loadPlan.ts";
import { type LoadedTable, loadTable, type Reading } from "./loadTable.ts";
import { type StoredFormats, storedFormats } from "./storedFormats.ts";
import type { WeightSource } from "./WeightSource.ts";
import { ExpertsRule, rulesOf, TensorRule, type WeightTable } from "./WeightTable.ts";

export interface LoadWeightsOptions extends Reading {
  /** The format of the linear layers. A quantised source loads as it is stored, and this must agree. Default: BF16. */
  readonly quantize?: WeightQuantization;
  /** Whether INT8 layers use ConvRot, in the largest group of 256, 64 and 16 that divides their width. Default: true. */
  readonly rotate?: boolean;
  /** With `quantize: "fp8"`: scales for 128 x 128 blocks where 128 divides the width, or for rows, which is faster. Default: `"blocks"`. */
  readonly fp8Scales?: "blocks" | "rows";
}

const BFLOAT16_BYTES = 2;

/** The float layers of a quantised checkpoint stay float, as its authors meant. */
function planFor(stored: StoredFormats, { quantize, rotate = true, fp8Scales }: Partial<LoadWeightsOptions>): LoadPlan {
  const rotateGroups = rotate ? [256, 64, 16] : [];
  return {
    stored,
    floats: { quantize: stored.size > 0 ? undefined : quantize, rotateGroups, fp8Scales, dtype: "bfloat16" },
  };
}

/** About what the table takes on a device once it is loaded. `stored` is what `checkWeights` gave. */
export function loadedBytes(table: WeightTable, quantize?: WeightQuantization, stored?: StoredFormats): number {
  expectArguments("loadedBytes", arguments, 3);
  const plan = planFor(stored ?? new Map(), { quantize });
  return rulesOf(table)
    .flatMap((rule) => {
      if (rule instanceof TensorRule) return BFLOAT16_BYTES * product(rule.keptShape);
      return (rule instanceof ExpertsRule ? runsOfExperts(planExperts(rule, plan)) : runsOf(rule, plan)).map(bytesOf);
    })
    .reduce((sum, bytes) => sum + bytes, 0);
}

/** Rounding twice would add a second error, so codes are never quantised again. */
function refuseRequantizing(stored: StoredFormats, { quantize, rotate }: LoadWeightsOptions): void {
  for (const [name, it] of stored) {
    const agrees = quantize === undefined || quantize === storedEncoding(it).format.quantizer?.name;
    if (agrees && rotate === undefined) continue;
    const option = rotate === undefined ? `quantize: ${show(quantize)}` : "rotate";
    const problem = `${show(name)} is already ${it.weightFormat.toUpperCase()}`;
    throw new WarpfuseError("ERR_ARGUMENT", `${problem}; leave out ${option}, or load the float model`);
  }
}

/** Loads a table that `checkWeights` has passed, one tensor at a time. A failure frees everything. */
export async function loadWeights<Table extends WeightTable>(
  table: Table,
  source: WeightSource,
  options: LoadWeightsOptions,
): Promise<LoadedTable<Table>> {
  expectArguments("loadWeights", arguments, 3);
  expectKeys("options", options as unknown, ["device", "quantize", "rotate", "fp8Scales", "onProgress", "signal"]);
  oneOf(undefined, ...QUANTIZATIONS)(options.quantize, "quantize");
  oneOf("blocks", "rows")(options.fp8Scales, "fp8Scales");
  const stored = await storedFormats(table, source);
  refuseRequantizing(stored, options);
  return loadTable(table, source, planFor(stored, options), options);
}
