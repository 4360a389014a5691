import type { Device, Tensor } from "@warpfuse/core";
import { type InputRules, product, type Tuning } from "@warpfuse/core/kit";
import { type Form, type knobs, limitsOf } from "./contract.ts";
import { draftLogShape } from "./draftLog.ts";
import { type Order, orderOf } from "./plan.ts";

const table = new URL("../../bench/tuned.json", import.meta.url);

export function randomState(
  device: Device,
  shape: readonly number[],
  dtype: Tensor["dtype"],
  order: Order,
  seed: number,
): Tensor {
  const [pool, heads, keys, values] = shape;
  const random = (...sizes: number[]): Tensor => device.randn([pool, heads, ...sizes], dtype, { seed, std: 0.25 });
  if (order === "keys-fastest") return random(values, keys).permute(0, 1, 3, 2);
  return order === "strided" ? random(keys, values + 1).narrow(3, 1, values) : random(keys, values);
}

export function integers(device: Device, shape: readonly number[], at: (index: number) => number): Tensor {
  return device.tensor(
    Array.from({ length: product(shape) }, (_, i) => at(i)),
    shape,
    "int32",
  );
}

export function tuningOf(form: Form): Tuning<InputRules, object, typeof knobs> {
  return {
    version: 1,
    knobs: ["valueTile", "warps", "lookahead", "gather", "early"],
    table,

    problem(inputs) {
      const { q, state, slots } = inputs;
      const [[tokens, keyHeads], [, heads, keys, values]] = [q.shape, state.shape];
      const kinds = { dtype: q.dtype, state: state.dtype, order: orderOf(state) };
      return {
        ...kinds,
        keyHeads,
        heads,
        keys,
        values,
        width: limitsOf(form, inputs).width,
        batch: slots.shape[0],
        tokens,
      };
    },

    /** A pool with just the slots that the batch needs, all of them live. */
    standIns(device, inputs) {
      const { state, slots } = inputs;
      const [{ tokens = 0, width }, [batch, columns = 1]] = [limitsOf(form, inputs), slots.shape];
      const shape = state.shape.with(0, batch * columns);
      return {
        state: randomState(device, shape, state.dtype, orderOf(state), 0),
        slots: integers(device, slots.shape, (i) => i),
        accepted: integers(device, [batch], (n) => 1 + (n % width)),
        cuSeqlens: integers(device, [batch + 1], (n) =>
          Math.min(Math.floor((n * tokens) / Math.max(batch, 1)), n * width),
        ),
        ...(inputs.draftLog && { draftLog: device.zeros(inputs.draftLog.shape.with(0, shape[0]), "float32") }),
        ...(form === "deferred" && { log: device.empty(draftLogShape(shape, width), "float32").fill(1 / 16) }),
      };
    },
  };
}
