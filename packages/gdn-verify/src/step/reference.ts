// gdnStep on the CPU: the plain recurrence, with the kernel's log and its moments of storing the state.
import { type Call, type HostTensor, type InputRules, MINIFLOATS, writeFp8Rows } from "@warpfuse/core/kit";
import { convolveOnHost } from "../conv.ts";
import { normAndGate } from "../gatedRmsNorm.ts";
import { type FormInputs, indicesOf } from "../recurrence/contract.ts";
import { type Change, HeadState, stepper } from "../recurrence/HeadState.ts";
import { liveSequences, MOST_WIDTH, type Sequence } from "../sequences.ts";
import { limitsOf, type StepOptions } from "./contract.ts";
import { DRAFTED_AT, ENTRIES, entryFloats, HEADER_FLOATS, keyOrder, SETTLED_AT } from "./stepLog.ts";

type Values = Pick<HostTensor, "shape" | "read">;

const { bfloat16 } = MINIFLOATS;

/** In place. */
function rounded(values: Float64Array): Float64Array {
  const codes = new Uint16Array(values.length);
  bfloat16.encodeAll(values, codes);
  const table = bfloat16.values;
  for (let i = 0; i < codes.length; i++) values[i] = table[codes[i]];
  return values;
}

/** A copy of one head's log. */
class HeadLog {
  readonly floats: Float32Array;
  readonly #codes: Uint16Array;
  readonly #keys: number;
  readonly #values: number;

  constructor(log: HostTensor, keys: number, values: number) {
    this.floats = new Float32Array(log.readBytes().buffer);
    this.#codes = new Uint16Array(this.floats.buffer);
    this.#keys = keys;
    this.#values = values;
  }

  /** The entries that count, once `accepted` of the last step's do. */
  live(accepted: number): number {
    const countAt = (at: number, most: number): number => Math.min(Math.max(Math.trunc(this.floats[at]) || 0, 0), most);
    return Math.min(countAt(SETTLED_AT, ENTRIES) + Math.min(countAt(DRAFTED_AT, MOST_WIDTH), accepted), ENTRIES);
  }

  #entry(i: number): { codes: Uint16Array; update: Float32Array } {
    const first = HEADER_FLOATS + i * entryFloats(this.#keys, this.#values);
    const middle = first + this.#keys / 2;
    return {
      codes: this.#codes.subarray(2 * first, 2 * middle),
      update: this.floats.subarray(middle, middle + this.#values),
    };
  }

  get(i: number): Change {
    const { codes, update } = this.#entry(i);
    const key = new Float32Array(codes.length);
    for (let k = 0; k < key.length; k++) key[k] = bfloat16.values[codes[keyOrder(k)]];
    return { key, update, decay: this.floats[i] };
  }

  /** `change` has the normalised form of `rawKey`. */
  set(i: number, rawKey: Float64Array, change: Change): void {
    const { codes, update } = this.#entry(i);
    const ordered = new Float64Array(rawKey.length);
    for (let k = 0; k < rawKey.length; k++) ordered[keyOrder(k)] = rawKey[k];
    bfloat16.encodeAll(ordered, codes);
    let squares = 1e-6;
    for (let k = 0; k < rawKey.length; k++) squares += rawKey[k] * rawKey[k];
    const length = Math.sqrt(squares);
    for (let v = 0; v < update.length; v++) update[v] = change.update[v] / length;
    this.floats[i] = change.decay;
  }
}

/** q, k and v after the convolution. */
function convolved(inputs: FormInputs<HostTensor>, sequences: readonly Sequence[]): FormInputs<Values> {
  const { q, k, v, convWeight: weight, convBias: bias, convState: state, accepted } = inputs;
  const [tokens] = q.shape;
  const [, channels] = state.shape;
  let end = 0;
  const parts = Object.entries({ q, k, v }).map(([name, tensor]) => {
    const width = tensor.shape[1] * tensor.shape[2];
    end += width;
    return { name, tensor, width, first: end - width };
  });
  const x = new Float64Array(tokens * channels);
  for (const { tensor, width, first } of parts) {
    const values = tensor.read();
    for (let t = 0; t < tokens; t++) x.set(values.subarray(t * width, (t + 1) * width), t * channels + first);
  }
  const mixed = rounded(convolveOnHost(x, { weight, bias, state, accepted }, sequences));
  return Object.fromEntries(
    parts.map(({ name, tensor: { shape }, width, first }) => {
      const values = new Float64Array(tokens * width);
      for (let t = 0; t < tokens; t++) values.set(mixed.subarray(t * channels + first).subarray(0, width), t * width);
      return [name, { shape, read: () => values }];
    }),
  );
}

function projectedGates({ hidden, baWeight }: FormInputs<HostTensor>): FormInputs<Values> {
  const [tokens, depth] = hidden.shape;
  const heads = baWeight.shape[0] / 2;
  const x = hidden.read();
  const weights = baWeight.read();
  const project = (firstRow: number): Values => {
    const sums = new Float64Array(tokens * heads).map((_, i) => {
      const token = Math.floor(i / heads) * depth;
      const row = (firstRow + (i % heads)) * depth;
      let sum = 0;
      for (let at = 0; at < depth; at++) sum += x[token + at] * weights[row + at];
      return sum;
    });
    return { shape: [tokens, heads], read: () => rounded(sums) };
  };
  return { b: project(0), a: project(heads) };
}

/** Calls `visit` for each head of each sequence, with its log's live entries applied to `state`. */
function forEachHead(
  inputs: FormInputs<HostTensor>,
  sequences: readonly Sequence[],
  State: typeof HeadState,
  visit: (at: { sequence: Sequence; head: number; state: HeadState; log: HeadLog; store: () => void }) => void,
): void {
  const [, heads, keys, values] = inputs.state.shape;
  const state = new State(inputs.state);
  for (const sequence of sequences) {
    for (let head = 0; head < heads; head++) {
      const stored = inputs.state.select(0, sequence.slot).select(0, head).permute(1, 0);
      const logged = inputs.log.select(0, sequence.slot).select(0, head);
      const log = new HeadLog(logged, keys, values);
      state.load(stored);
      for (let i = 0, live = log.live(sequence.accepted); i < live; i++) state.apply(log.get(i));
      visit({ sequence, head, state, log, store: () => stored.write(state.values) });
      logged.writeBytes(log.floats);
    }
  }
}

export function commitOnHost({ inputs }: Call<InputRules, object, HostTensor>, State = HeadState): void {
  forEachHead(inputs, liveSequences(indicesOf(inputs), limitsOf(inputs)), State, ({ log, store }) => {
    store();
    log.floats.fill(0, 0, HEADER_FLOATS);
  });
}

/** The state is stored when the log would pass `room` entries. */
export function stepOnHost(
  { inputs, results, options }: Call<InputRules, StepOptions, HostTensor>,
  room: number,
  State = HeadState,
): void {
  const [, heads, keys, values] = inputs.state.shape;
  const [rows, keyHeads] = inputs.q.shape;
  const sequences = liveSequences(indicesOf(inputs), limitsOf(inputs));
  const tokens: FormInputs<Values> = {
    ...inputs,
    ...(inputs.convState && convolved(inputs, sequences)),
    ...(inputs.hidden && projectedGates(inputs)),
  };
  const rawKeys = tokens.k.read();
  const outputs = new Float64Array(rows * heads * values);
  const step = stepper(tokens, outputs, options.scale ?? keys ** -0.5);
  forEachHead(inputs, sequences, State, ({ sequence: { first, length, accepted }, head, state, log, store }) => {
    const live = log.live(accepted);
    const isFull = live + length > room;
    if (isFull) store();
    const settled = isFull ? 0 : live;
    for (let t = 0; t < length; t++) {
      const at = ((first + t) * keyHeads + Math.floor(head / (heads / keyHeads))) * keys;
      log.set(settled + t, rawKeys.subarray(at, at + keys), step(state, first + t, head));
    }
    log.floats.set([settled, length], SETTLED_AT);
  });

  const out = rounded(outputs);
  if (inputs.gate) {
    const gates = inputs.gate.read();
    const weights = inputs.normWeight.read();
    for (const { first, length } of sequences) {
      const own = (it: Float64Array): Float64Array =>
        it.subarray(first * heads * values, (first + length) * heads * values);
      normAndGate(own(out), own(gates), weights, options.eps ?? 1e-6);
    }
  }
  if (options.quantize) writeFp8Rows(out, results, values);
  else results.data.write(out);
}
