import { expect } from "vitest";
import type { Device, DType, OpMembers, Tensor } from "../dist/index.js";
import {
  type Arguments,
  asOut,
  callForResults,
  disposeAll,
  itemBytes,
  mapTensors,
  poison,
  product,
  type Tensors,
} from "../dist/kit.js";
import { expectFailure, expectMatch } from "./expectations.ts";
import { expectPlansFit } from "./plans.ts";
import { seeded } from "./seeded.ts";

/**
 * Row-major; rows apart but still aligned; rows apart and misaligned; the last two axes swapped in memory; or a seed
 * for a random order of the axes, with random gaps and offsets.
 */
export type Placement = "contiguous" | "padded" | "unaligned" | "permuted" | number;

/** The axes from the slowest in memory to the fastest, each with the entries left out before and after it. */
function arrange(rank: number, item: number, placement: Placement): { axis: number; before: number; after: number }[] {
  const axes = Array.from({ length: rank }, (_, axis) => ({ axis, before: 0, after: 0 }));
  if (typeof placement === "number") {
    const choose = seeded(placement);
    if (choose.oneOf(true, false, false)) axes.push(...axes.splice(choose.integer(0, rank - 1), 1));
    const gap = (i: number): number =>
      i === rank - 1 ? choose.oneOf(0, 1, 8 / item, 16 / item, 16 / item) : choose.oneOf(0, 0, 1);
    return axes.map(({ axis }, i) => ({ axis, before: gap(i), after: gap(i) }));
  }
  if (placement === "permuted" && rank > 1) axes.push(...axes.splice(-2, 1));
  const [before, after] = { padded: [16 / item, 16 / item], unaligned: [1, 2] }[placement as string] ?? [0, 0];
  return axes.with(-1, { ...axes[rank - 1], before, after });
}

const GUARD_BYTES = 256;

/** NaN in every float dtype, so a stray read spoils a result, and -1 as an index. */
const GUARD = 0xff;

/** Places tensors between guard bands, and checks afterwards that nothing wrote outside them. */
export class GuardedMemory implements Disposable {
  readonly #device: Device;
  readonly #buffers: { name: string; bytes: Tensor; inside: Tensor }[] = [];

  constructor(device: Device) {
    this.#device = device;
  }

  /** A poisoned tensor. */
  allocate(name: string, shape: readonly number[], dtype: DType, placement: Placement = "contiguous"): Tensor {
    const sizes = shape.length > 0 ? shape : [1];
    const item = itemBytes(dtype);
    const axes = arrange(
      sizes.length,
      item,
      typeof placement === "number" ? 100 * placement + this.#buffers.length : placement,
    );
    const wide = axes.map(({ axis, before, after }) => before + sizes[axis] + after);

    const bytes = this.#device.empty([product(wide) * item + 2 * GUARD_BYTES], "uint8").fill(GUARD);
    const rows = bytes
      .narrow(0, GUARD_BYTES, product(wide) * item)
      .view(dtype)
      .reshape(wide);
    const inside = axes.reduce((view, { axis, before }, i) => view.narrow(i, before, sizes[axis]), rows);
    const order = sizes.map((_, axis) => axes.findIndex((it) => it.axis === axis));
    this.#buffers.push({ name, bytes, inside });
    return poison(shape.length > 0 ? inside.permute(...order) : inside.reshape([]));
  }

  /** A copy of `source`. */
  place(name: string, source: Tensor, placement?: Placement): Tensor {
    return this.allocate(name, source.shape, source.dtype, placement).copyFrom(source);
  }

  async expectIntact(): Promise<void> {
    for (const { name, bytes, inside } of this.#buffers) {
      using insideBytes = inside.view("uint8");
      using saved = insideBytes.clone();
      insideBytes.fill(GUARD);
      const all = await bytes.toBytes();
      const stray = Buffer.alloc(all.length, GUARD).equals(all) ? -1 : all.findIndex((byte) => byte !== GUARD);
      insideBytes.copyFrom(saved);
      expect(stray, `the first byte written outside ${name}`).toBe(-1);
    }
  }

  [Symbol.dispose](): void {
    for (const { bytes, inside } of this.#buffers) disposeAll({ bytes, inside });
  }
}

/**
 * Calls an operation on guarded copies of the inputs, into guarded and poisoned results. Checks that no guard and no
 * read-only input changed and that the call's plans fit every GPU, and gives the results together with the inputs that
 * it updates in place. With `hasBadIndex`, the call must also fail the next wait.
 */
export async function runGuarded(
  device: Device,
  op: Pick<OpMembers, "name" | "definition">,
  { inputs, options = {}, hasBadIndex }: Arguments & { readonly hasBadIndex?: boolean },
  placement: Placement = "contiguous",
): Promise<Tensors> {
  using memory = new GuardedMemory(device);
  const placed = mapTensors(inputs, (tensor, name) => memory.place(name, tensor, placement));
  const rules = Object.entries(op.definition.options as Record<string, (value: unknown, name: string) => unknown>);
  const specs = op.definition.check(placed, Object.fromEntries(rules.map(([it, rule]) => [it, rule(options[it], it)])));
  const out = Object.fromEntries(
    Object.entries(specs).map(([name, { shape, dtype }]) => [name, memory.allocate(name, shape, dtype, placement)]),
  );
  const call = { inputs: placed, options: { ...options, out: asOut(out) } };
  if (!options.config) expectPlansFit(op as OpMembers, call);
  disposeAll(callForResults(op, call));
  if (hasBadIndex) await expectFailure(device.synchronize(), "ERR_INDEX", `${op.name}: `);

  await memory.expectIntact();
  const updated: Record<string, Tensor> = {};
  for (const [name, tensor] of Object.entries(placed)) {
    if (op.definition.inputs[name].mutable) updated[name] = tensor;
    else await expectMatch(tensor, inputs[name], {}, `the input ${name}`);
  }
  return { ...updated, ...out };
}
