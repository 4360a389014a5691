import { isRecord, show, unexpected } from "../expectations.ts";
import { expectTensor, type Tensor } from "../tensor/Tensor.ts";
import { formatError } from "./InputFile.ts";
import type { TensorFile } from "./loadTensors.ts";

/** The tensors of one layer of a checkpoint, by the rest of their names. */
export interface LayerTensors {
  nameOf(name: string): string;
  optional(name: string): Tensor | undefined;
  required(name: string): Tensor;
}

export function tensorsUnder(file: TensorFile, prefix: string): LayerTensors {
  if (!isRecord(file?.tensors) || !isRecord(file.metadata))
    throw unexpected("the file", "{ tensors, metadata } from loadTensors", file);
  if (typeof prefix !== "string") throw unexpected("the prefix", "a string", prefix);
  const nameOf = (name: string): string => (prefix === "" ? name : `${prefix}.${name}`);
  function optional(name: string): Tensor | undefined {
    if (!Object.hasOwn(file.tensors, nameOf(name))) return undefined;
    expectTensor(show(nameOf(name)), file.tensors[nameOf(name)]);
    return file.tensors[nameOf(name)];
  }
  function required(name: string): Tensor {
    const tensor = optional(name);
    if (tensor) return tensor;
    const similar = Object.keys(file.tensors).find((it) => it.endsWith(nameOf(name)));
    throw formatError(
      `there is no tensor named ${show(nameOf(name))}${similar ? `, but there is ${show(similar)}` : ""}`,
    );
  }
  return { nameOf, optional, required };
}
