import type { Operand } from "../cuda/Operand.ts";
import { decode } from "../dtypes/numbers.ts";
import type { Device } from "../runtime/Device.ts";
import { downloadNow } from "../runtime/transfers.ts";
import { settings } from "../settings.ts";
import { overlaps } from "../tensor/overlap.ts";
import type { Tensor } from "../tensor/Tensor.ts";
import { WarpfuseError } from "../WarpfuseError.ts";
import { type CheckedCall, isLone } from "./checkCall.ts";
import type { Executor } from "./executors.ts";
import type { OpDefinition, Tensors } from "./OpDefinition.ts";
import { ResultSet } from "./ResultSet.ts";

/** Of the operands that the caller supplied. */
function writtenOperands(definition: OpDefinition, call: CheckedCall): Operand[] {
  const updated = Object.values(call.inputs).filter(({ name }) => definition.inputs[name].mutable);
  return [...updated, ...[...call.given].map((name) => call.results[name])];
}

/** Each operand that is written, paired with every other that the caller supplied. */
function pairsToKeepApart(definition: OpDefinition, call: CheckedCall): [written: Operand, other: Operand][] {
  const inputs = Object.values(call.inputs);
  const given = [...call.given].map((name) => call.results[name]);
  const written = writtenOperands(definition, call);
  const mayShare = (result: Operand, input: Operand): boolean =>
    [...call.inPlace].some(
      (it) => call.results[it] === result && call.inputs[definition.inPlace?.[it] ?? ""] === input,
    );
  return written.flatMap((first, index) =>
    [...inputs, ...given]
      .filter((other) => !written.slice(0, index + 1).includes(other) && !mayShare(first, other))
      .map((other): [Operand, Operand] => [first, other]),
  );
}

/** The part of a call that is repeated each time its signature comes again. Keep it cheap. */
export class PreparedCall {
  readonly #definition: OpDefinition;
  readonly #call: CheckedCall;
  readonly #device: Device;
  readonly #execute: Executor;
  readonly #inputNames: readonly string[];
  readonly #resultNames: readonly string[];
  readonly #isLone: boolean;
  readonly #apart: readonly [Operand, Operand][];
  readonly #written: readonly Operand[];

  constructor(definition: OpDefinition, call: CheckedCall, device: Device, execute: Executor) {
    this.#definition = definition;
    this.#call = call;
    this.#device = device;
    this.#execute = execute;
    this.#inputNames = Object.keys(call.inputs);
    this.#resultNames = Object.keys(call.results);
    this.#isLone = isLone(call.results);
    this.#apart = pairsToKeepApart(definition, call);
    this.#written = writtenOperands(definition, call);
  }

  run(inputs: Tensors, out: Tensor | Tensors | undefined): unknown {
    const tensors: (Tensor | undefined)[] = this.#inputNames.map((name) => inputs[name]);
    for (const name of this.#resultNames) tensors.push(this.#isLone ? (out as Tensor) : (out as Tensors)?.[name]);
    for (const [written, other] of this.#apart) {
      if (!overlaps((tensors[written.slot] as Tensor).region, (tensors[other.slot] as Tensor).region)) continue;
      throw new WarpfuseError("ERR_OVERLAP", `${written.name} overlaps ${other.name} in memory`);
    }

    const { runtime } = this.#device;
    const isChecked = settings.check && !runtime.current.captured;
    if (isChecked) this.#checkIndices(inputs);
    const results: Tensor[] = [];
    try {
      for (const name of this.#resultNames) {
        const { slot, layout } = this.#call.results[name];
        tensors[slot] = tensors[slot]?.alias() ?? this.#device.allocate(layout);
        results.push(tensors[slot]);
      }
      for (const { slot } of this.#written) (tensors[slot] as Tensor).storage.writes++;
      this.#execute(tensors.map((tensor) => (tensor as Tensor).use()));
      if (isChecked) runtime.block();
    } catch (error) {
      for (const result of results) result.dispose();
      throw error;
    }
    if (this.#isLone || results.length === 0) return results[0];
    const named = new ResultSet() as ResultSet & Record<string, Tensor>;
    for (const [index, name] of this.#resultNames.entries()) named[name] = results[index];
    return named;
  }

  #checkIndices(inputs: Tensors): void {
    const read = (name: string): number[] =>
      Array.from<number | bigint, number>(decode(downloadNow(inputs[name]), inputs[name].dtype), Number);
    this.#definition.checkIndices?.(this.#call.inputs, read, this.#call.options);
  }
}
