import { WarpfuseError } from "@warpfuse/core";
import {
  ceilDiv,
  expectDims,
  itemBytes,
  SCALE_BLOCK,
  sameShape,
  shapeError,
  showShape,
  type TensorSpec,
  VECTOR_BYTES,
} from "@warpfuse/core/kit";
import type { ExpertsInputs } from "./contract.ts";

/** The weights of one of the two products, for every expert. */
export interface ExpertWeight<T> {
  readonly name: "gateUp" | "down";
  readonly codes: T;
  readonly scales: T | undefined;
}

export function weightsOf<T>(inputs: ExpertsInputs<T>): Record<"gateUp" | "down", ExpertWeight<T>> {
  return {
    gateUp: { name: "gateUp", codes: inputs.gateUp, scales: inputs.gateUpScale },
    down: { name: "down", codes: inputs.down, scales: inputs.downScale },
  };
}

/** The rows and the values of a row that one scale stands for. */
export function scaleBlockOf({ codes, scales }: ExpertWeight<TensorSpec>): { height: number; width: number } {
  const [, rows, depth] = codes.shape;
  return scales?.shape[1] === rows ? { height: 1, width: depth } : { height: SCALE_BLOCK, width: SCALE_BLOCK };
}

export function checkWeight({ name, codes, scales }: ExpertWeight<TensorSpec>, shape: readonly number[]): void {
  const [experts, rows, depth] = shape;
  expectDims(name, codes, shape);
  const step = VECTOR_BYTES / itemBytes(codes.dtype);
  if (depth === 0 || depth % step !== 0)
    throw shapeError(`${name}'s rows must have a positive multiple of ${step} values in ${codes.dtype}, not ${depth}`);
  if ((codes.dtype === "bfloat16") === (scales !== undefined))
    throw new WarpfuseError(
      "ERR_ARGUMENT",
      `${name} is ${codes.dtype}, so it ${scales ? "takes no" : "needs"} ${name}Scale`,
    );
  if (!scales) return;
  const forms = [[experts, rows, 1]];
  if (depth % SCALE_BLOCK === 0) forms.unshift([experts, ceilDiv(rows, SCALE_BLOCK), depth / SCALE_BLOCK]);
  if (forms.some((it) => sameShape(it, scales.shape))) return;
  throw shapeError(
    `${name}Scale must have shape ${forms.map(showShape).join(" or ")}, but has ${showShape(scales.shape)}`,
  );
}
