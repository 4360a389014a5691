import { type Call, type HostTensor, type InputRules, MINIFLOATS } from "@warpfuse/core/kit";
import { liveSequences } from "../sequences.ts";
import { type Form, type FormInputs, type FormOptions, indicesOf, limitsOf } from "./contract.ts";
import { PART_VALUES, stepsOf, TAIL_FLOATS } from "./draftLog.ts";

/** One token's effect on one head, in FP32: `state = state * decay + key x update`. */
interface Change {
  readonly key: Float32Array;
  readonly update: Float32Array;
  readonly decay: number;
}

function unit(x: Float64Array, scale: number): Float32Array {
  const norm = Math.sqrt(x.reduce((sum, it) => sum + it * it, 1e-6));
  return Float32Array.from(x, (it) => (it / norm) * scale);
}

/** One head's `[Dk, Dv]` state. */
class HeadState {
  readonly values: Float32Array;
  readonly #columns: number;
  readonly #isBfloat16: boolean;

  constructor(stored: HostTensor) {
    this.values = Float32Array.from(stored.read());
    this.#columns = stored.shape[1];
    this.#isBfloat16 = stored.dtype === "bfloat16";
  }

  times(vector: Float32Array): Float64Array {
    const sums = new Float64Array(this.#columns);
    for (let k = 0, at = 0; k < vector.length; k++)
      for (let v = 0; v < sums.length; v++) sums[v] += this.values[at++] * vector[k];
    return sums;
  }

  apply({ key, update, decay }: Change): void {
    for (let k = 0, at = 0; k < key.length; k++) {
      for (let v = 0; v < this.#columns; v++, at++) this.values[at] = this.values[at] * decay + key[k] * update[v];
    }
  }

  round(): void {
    const { values, encode } = MINIFLOATS.bfloat16;
    if (this.#isBfloat16) this.values.set(this.values.map((it) => values[encode(it)]));
  }
}

/** Runs one token through one head, and writes its output. */
function step(
  state: HeadState,
  inputs: FormInputs<HostTensor>,
  out: HostTensor,
  row: number,
  head: number,
  scale: number,
): Change {
  const keyHead = Math.floor(head / (inputs.v.shape[1] / inputs.q.shape[1]));
  const read = (name: string, at = head): Float64Array => inputs[name].select(0, row).select(0, at).read();
  const [aLog, dtBias] = [inputs.aLog, inputs.dtBias].map((it) => it.select(0, head).read()[0]);
  const x = read("a")[0] + dtBias;
  const decay = Math.fround(Math.exp(-Math.exp(aLog) * (x > 20 ? x : Math.log1p(Math.exp(x)))));
  const beta = 1 / (1 + Math.exp(-read("b")[0]));

  const key = unit(read("k", keyHead), 1);
  const recalled = state.times(key);
  const change = {
    key,
    decay,
    update: Float32Array.from(read("v"), (value, i) => beta * (value - decay * recalled[i])),
  };
  state.apply(change);
  out
    .select(0, row)
    .select(0, head)
    .write(state.times(unit(read("q", keyHead), scale)));
  return change;
}

/** `log` is one head's `[parts, W, steps * entry]`. Gives the settled changes, and up to `accepted` after them. */
function readLog(log: HostTensor, keys: number, accepted: number): Change[] {
  const [floats, [parts], size] = [Float32Array.from(log.read()), log.shape, keys + PART_VALUES + TAIL_FLOATS];
  const [partSize, tail, changes] = [floats.length / parts, keys + PART_VALUES, [] as Change[]];
  const settled = Math.min(Math.max(Math.trunc(floats[tail + 2]) || 0, 0), partSize / size - log.shape[1]);
  for (let at = 0; changes.length < settled + accepted && floats[at + tail + 1] !== 0; at += size) {
    const update = new Float32Array(parts * PART_VALUES).map(
      (_, i) => floats[Math.floor(i / PART_VALUES) * partSize + at + keys + (i % PART_VALUES)],
    );
    changes.push({ key: floats.subarray(at, at + keys), update, decay: floats[at + tail] });
  }
  return changes;
}

function writeLog(log: HostTensor, changes: readonly Change[], settled: number): void {
  const [parts, width, rowSize] = log.shape;
  const floats = new Float32Array(parts * width * rowSize);
  for (const [t, { key, update, decay }] of changes.entries()) {
    for (let part = 0; part < parts; part++) {
      const at = part * width * rowSize + t * (key.length + PART_VALUES + TAIL_FLOATS);
      floats.set(key, at);
      floats.set(update.subarray(part * PART_VALUES, (part + 1) * PART_VALUES), at + key.length);
      floats.set([decay, 1, t === 0 ? settled : 0], at + key.length + PART_VALUES);
    }
  }
  log.writeBytes(floats);
}

/** The chunked form is a prefill that rounds a BF16 state only when it stores it. */
export function reference(
  form: Form | "chunked",
  { inputs, results: { out }, options }: Call<InputRules, FormOptions, HostTensor>,
): void {
  const [pool, heads, keys] = inputs.state.shape;
  const rules = form === "chunked" ? "prefill" : form;
  out?.write(new Float32Array(out.shape[0] * heads * out.shape[2]));
  for (const { first, length, accepted, slot, slots, kept } of liveSequences(
    indicesOf(inputs),
    limitsOf(rules, inputs, options),
  )) {
    for (let head = 0; head < heads; head++) {
      const stored = (at: number): HostTensor => inputs.state.select(0, at).select(0, head);
      const state = new HeadState(stored(slot));
      const log = inputs.log?.select(0, slot).select(0, head);
      const changes = log ? readLog(log, keys, accepted) : [];
      for (const change of changes) {
        state.apply(change);
        state.round();
      }
      if (changes.length > (form === "deferred" ? (stepsOf(inputs.log.shape, keys) - 1) * log.shape[1] : 0)) {
        stored(slot).write(state.values);
        changes.length = 0;
      }
      const settled = changes.length;
      for (let t = 0; t < length; t++) {
        const change = step(state, inputs, out, first + t, head, options.scale ?? keys ** -0.5);
        if (form !== "chunked") state.round();
        if (log) changes.push(change);
        if (t + 1 === kept?.tokens) stored(kept.slot).write(state.values);
        if (form === "verify" && slots[t] >= 0 && slots[t] < pool) stored(slots[t]).write(state.values);
      }
      if (log) writeLog(log, changes, settled);
      if (rules === "prefill") stored(slot).write(state.values);
    }
  }
}
