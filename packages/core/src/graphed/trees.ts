// Arguments and results of a graphed function: tensors and plain values, inside arrays and plain objects.
import { show, showShape } from "../expectations.ts";
import { ResultSet } from "../op/ResultSet.ts";
import { expectTensor, Tensor } from "../tensor/Tensor.ts";
import { WarpfuseError } from "../WarpfuseError.ts";

const MOST_DEPTH = 32;

function isBranch(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  return [Object.prototype, Array.prototype, ResultSet.prototype, null].includes(Object.getPrototypeOf(value));
}

export type Leaves = [path: string, leaf: unknown][];

/** Every tensor and plain value by its path, in an order that does not depend on how objects were written. */
export function leavesOf(tree: unknown, path: string, depth = 0): Leaves {
  if (tree instanceof Tensor) expectTensor(path, tree);
  if (tree instanceof Tensor || Object(tree) !== tree) return [[path, tree]];
  if (!isBranch(tree) || depth > MOST_DEPTH) {
    throw new WarpfuseError(
      "ERR_ARGUMENT",
      `${path} must be a tensor, a plain value, or an array or plain object of those`,
    );
  }
  if (Object.keys(tree).length === 0) return [[path, tree]];
  const pathOf = (key: string): string => (Array.isArray(tree) ? `${path}[${key}]` : `${path}.${key}`);
  return Object.keys(tree)
    .sort()
    .flatMap((key) => leavesOf(tree[key], pathOf(key), depth + 1));
}

export function leavesOfArguments(args: readonly unknown[]): Leaves {
  return args.flatMap((it, i) => leavesOf(it, i === 0 ? "inputs" : `arguments[${i}]`));
}

function tensorsAmong(leaves: Leaves): Tensor[] {
  return leaves.flatMap(([, leaf]) => (leaf instanceof Tensor ? [leaf] : []));
}

export function tensorsOf(tree: unknown): Tensor[] {
  return tensorsAmong(leavesOf(tree, ""));
}

export function mapTree<T>(tree: T, change: (tensor: Tensor) => Tensor): T {
  if (tree instanceof Tensor) return change(tree) as T;
  if (Array.isArray(tree)) return tree.map((it) => mapTree(it, change)) as T;
  if (!isBranch(tree)) return tree;
  const mapped = Object.fromEntries(Object.entries(tree).map(([key, it]) => [key, mapTree(it, change)]));
  return Object.setPrototypeOf(mapped, Object.getPrototypeOf(tree));
}

export function copyOf<T>(tree: T): T {
  return mapTree(tree, (it) => it.clone());
}

/** What a graph fixes about each leaf, by path. */
export type Signature = ReadonlyMap<string, string>;

export function signatureOf(leaves: Leaves): Signature {
  const describe = (leaf: unknown): string => {
    if (leaf instanceof Tensor) return `${leaf.dtype} ${showShape(leaf.shape)} on ${leaf.device.id}`;
    return typeof leaf === "string" ? JSON.stringify(leaf) : show(leaf);
  };
  return new Map(leaves.flatMap(([at, leaf]) => (leaf === undefined ? [] : [[at, describe(leaf)]])));
}

export function showSignature(signature: Signature): string {
  return [...signature].map(([path, description]) => `${path}: ${description}`).join(", ");
}

export function differences(got: Signature, wanted: Signature): string[] {
  return [...new Set([...got.keys(), ...wanted.keys()])]
    .filter((path) => got.get(path) !== wanted.get(path))
    .map((path) => `${path} is ${got.get(path) ?? "absent"}, not ${wanted.get(path) ?? "absent"}`);
}

/** Copies each tensor among `leaves` into its counterpart in a tree of the same signature. */
export function copyLeaves(targets: readonly Tensor[], leaves: Leaves): void {
  for (const [i, tensor] of tensorsAmong(leaves).entries()) targets[i].copyFrom(tensor);
}
