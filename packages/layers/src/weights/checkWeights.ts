import { WarpfuseError } from "@warpfuse/core";
import {
  expectArguments,
  expectDims,
  foreignTensor,
  formatError,
  listed,
  STORED_FLOATS,
  show,
  type TensorSpec,
  unexpectedTensors,
} from "@warpfuse/core/kit";
import type { WeightSource } from "./WeightSource.ts";
import { tensorsOf, type WeightTable } from "./WeightTable.ts";

function some(names: readonly string[]): string {
  return show(names[0]) + (names.length > 1 ? ` and ${names.length - 1} more` : "");
}

/** Refuses, by the headers alone, a source that holds anything but the table's tensors and `harmless` ones. */
export function checkWeights(table: WeightTable, { headers }: WeightSource, harmless?: RegExp): void {
  expectArguments("checkWeights", arguments, 3);
  const wanted = new Map(tensorsOf(table).map(({ name, shape }) => [name, shape]));
  const unused = [...headers.keys()].filter((name) => !wanted.has(name) && !harmless?.test(name));
  // A foreign format explains the odd dtypes and missing weights that come with it.
  if (unused.some(foreignTensor)) throw unexpectedTensors(unused);
  for (const [name, shape] of wanted) {
    const header = headers.get(name);
    if (header && !STORED_FLOATS.includes(header.dtype)) {
      throw new WarpfuseError("ERR_DTYPE", `${show(name)} must be ${listed(STORED_FLOATS)}, but is ${header.dtype}`);
    }
    expectDims(show(name), header as TensorSpec | undefined, shape);
  }
  const missing = [...wanted.keys()].filter((name) => !headers.has(name));
  if (missing.length > 0) {
    const kin = unused.find((it) => it.endsWith(`.${missing[0]}`) || missing[0].endsWith(`.${it}`));
    throw formatError(`the checkpoint lacks ${some(missing)}${kin ? `, but holds ${show(kin)}` : ""}`);
  }
  if (unused.length > 0) throw formatError(`the checkpoint holds ${some(unused)}, for which its config has no place`);
}
