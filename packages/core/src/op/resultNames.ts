import { attempt } from "../WarpfuseError.ts";
import { checkCall, describeTensor } from "./checkCall.ts";
import type { Op } from "./Op.ts";
import type { Tensors } from "./OpDefinition.ts";

/** Checks a call without making it, and gives its results' names. A lone result is named `out`. */
export function resultNames({ name, definition }: Op, inputs: Tensors, options: object): string[] {
  return Object.keys(attempt(name, () => checkCall(definition, inputs, options, describeTensor)).results);
}
