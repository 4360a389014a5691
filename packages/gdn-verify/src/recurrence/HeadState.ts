// The delta rule on the CPU, one token and one head at a time.
import { type HostTensor, MINIFLOATS, product } from "@warpfuse/core/kit";
import type { FormInputs } from "./contract.ts";

/** One token's effect on one head, in FP32: `state = state * decay + key x update`. */
export interface Change {
  readonly key: Float32Array;
  readonly update: Float32Array;
  readonly decay: number;
}

/** The operands of a call, read once. */
type Values = Readonly<Record<(typeof OPERANDS)[number], Float64Array>>;

const OPERANDS = ["q", "k", "v", "a", "b", "aLog", "dtBias"] as const;

/** Fills `out` with the values from `first` on, brought to the length `scale`. */
function unit(x: Float64Array, first: number, scale: number, out: Float32Array): Float32Array {
  const size = out.length;
  let squares = 1e-6;
  for (let i = first; i < first + size; i++) squares += x[i] * x[i];
  const norm = Math.sqrt(squares);
  for (let i = 0; i < size; i++) out[i] = (x[first + i] / norm) * scale;
  return out;
}

/** One head's state, as `[Dv, Dk]`: the order in which models store it. */
export class HeadState {
  readonly values: Float32Array;
  readonly #isBfloat16: boolean;

  /** `pool` has the states of all slots and heads. Each is loaded into the same memory, in turn. */
  constructor(pool: HostTensor, memory: Float32Array = new Float32Array(product(pool.shape.slice(2)))) {
    this.values = memory;
    this.#isBfloat16 = pool.dtype === "bfloat16";
  }

  load(stored: HostTensor): void {
    const { buffer, byteOffset } = this.values;
    if (stored.dtype === "float32") new Uint8Array(buffer, byteOffset).set(stored.viewBytes());
    else this.values.set(stored.read());
  }

  /** Writes `state @ vector` from `first` on. Four rows at a time, so that no sum waits for the one before it. */
  times(vector: Float32Array, out: Float64Array, first: number): void {
    const { values } = this;
    const keys = vector.length;
    for (let row = 0; row * keys < values.length; row += 4) {
      let s0 = 0;
      let s1 = 0;
      let s2 = 0;
      let s3 = 0;
      for (let k = 0, at = row * keys; k < keys; k++, at++) {
        const factor = vector[k];
        s0 += values[at] * factor;
        s1 += values[at + keys] * factor;
        s2 += values[at + 2 * keys] * factor;
        s3 += values[at + 3 * keys] * factor;
      }
      out[first + row] = s0;
      out[first + row + 1] = s1;
      out[first + row + 2] = s2;
      out[first + row + 3] = s3;
    }
  }

  apply({ key, update, decay }: Change): void {
    const { values } = this;
    for (let at = 0, row = 0; at < values.length; row++) {
      const factor = update[row];
      for (let k = 0; k < key.length; k += 4, at += 4) {
        values[at] = values[at] * decay + key[k] * factor;
        values[at + 1] = values[at + 1] * decay + key[k + 1] * factor;
        values[at + 2] = values[at + 2] * decay + key[k + 2] * factor;
        values[at + 3] = values[at + 3] * decay + key[k + 3] * factor;
      }
    }
  }

  round(): void {
    if (!this.#isBfloat16) return;
    const { values, encodeAll } = MINIFLOATS.bfloat16;
    const codes = new Uint16Array(this.values.length);
    encodeAll(this.values, codes);
    for (let i = 0; i < codes.length; i++) this.values[i] = values[codes[i]];
  }
}

/** Gives the function that runs one token through one head, and writes its output in `out`. */
export function stepper(
  inputs: FormInputs<Pick<HostTensor, "shape" | "read">>,
  out: Float64Array,
  scale: number,
): (state: HeadState, row: number, head: number) => Change {
  const { q, k, v, a, b, aLog, dtBias } = Object.fromEntries(OPERANDS.map((it) => [it, inputs[it].read()])) as Values;
  const [, keyHeads, keySize] = inputs.q.shape;
  const [, heads, valueSize] = inputs.v.shape;
  const recalled = new Float64Array(valueSize);
  const query = new Float32Array(keySize);
  return (state, row, head) => {
    const line = row * heads + head;
    const keyLine = row * keyHeads + Math.floor(head / (heads / keyHeads));
    const x = a[line] + dtBias[head];
    const decay = Math.fround(Math.exp(-Math.exp(aLog[head]) * (x > 20 ? x : Math.log1p(Math.exp(x)))));
    const beta = 1 / (1 + Math.exp(-b[line]));

    const key = unit(k, keyLine * keySize, 1, new Float32Array(keySize));
    state.times(key, recalled, 0);
    const update = new Float32Array(valueSize);
    for (let i = 0; i < valueSize; i++) update[i] = beta * (v[line * valueSize + i] - decay * recalled[i]);
    const change = { key, update, decay };
    state.apply(change);
    state.times(unit(q, keyLine * keySize, scale, query), out, line * valueSize);
    return change;
  };
}
