import { type Call, type HostTensor, type InputRules, product } from "@warpfuse/core/kit";
import { liveSequences } from "../sequences.ts";
import { type Form, type FormOptions, indicesOf, limitsOf } from "./contract.ts";
import { PART_VALUES, stepsOf, TAIL_FLOATS } from "./draftLog.ts";
import { type Change, HeadState, stepper } from "./HeadState.ts";

/** `log` is one head's `[parts, W, steps * entry]`. Gives the settled changes, and up to `accepted` after them. */
function readLog(log: HostTensor, keys: number, accepted: number): Change[] {
  const floats = new Float32Array(log.readBytes().buffer);
  const [parts] = log.shape;
  const partSize = floats.length / parts;
  const tail = keys + PART_VALUES;
  const size = tail + TAIL_FLOATS;
  const changes: Change[] = [];
  const settled = Math.min(Math.max(Math.trunc(floats[tail + 2]) || 0, 0), partSize / size - log.shape[1]);
  for (let at = 0; changes.length < settled + accepted && floats[at + tail + 1] !== 0; at += size) {
    const update = new Float32Array(parts * PART_VALUES);
    for (let part = 0; part < parts; part++) {
      const first = part * partSize + at + keys;
      update.set(floats.subarray(first, first + PART_VALUES), part * PART_VALUES);
    }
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
  state = new HeadState(inputs.state),
): void {
  const [pool, heads, keys] = inputs.state.shape;
  const rules = form === "chunked" ? "prefill" : form;
  const outputs = new Float64Array(out ? product(out.shape) : 0);
  const step = out && stepper(inputs, outputs, options.scale ?? keys ** -0.5);
  for (const { first, length, accepted, slot, slots, kept } of liveSequences(
    indicesOf(inputs),
    limitsOf(rules, inputs, options),
  )) {
    for (let head = 0; head < heads; head++) {
      const stored = (at: number): HostTensor => inputs.state.select(0, at).select(0, head).permute(1, 0);
      state.load(stored(slot));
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
        const change = step(state, first + t, head);
        if (form !== "chunked") state.round();
        if (log) changes.push(change);
        if (t + 1 === kept?.tokens) stored(kept.slot).write(state.values);
        if (form === "verify" && slots[t] >= 0 && slots[t] < pool) stored(slots[t]).write(state.values);
      }
      if (log) writeLog(log, changes, settled);
      if (rules === "prefill") stored(slot).write(state.values);
    }
  }
  out?.write(outputs);
}
