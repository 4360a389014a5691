import type { Device } from "@warpfuse/core";
import { itemBytes, mapTensors, product, type Tensors, type Workload } from "@warpfuse/core/kit";
import type { GdnState } from "../recurrence/contract.ts";
import { integers, randomState } from "../recurrence/tuning.ts";
import { createStepLog, gdnStep } from "./operations.ts";
import { ENTRIES, entryFloats, STEP_LIMITS, stepLogShape } from "./stepLog.ts";

/** With `depth`, the gates are projected from an input that wide. */
type Shape = { batch: number; width: number; state: "float32" | "bfloat16"; heads?: number; depth?: number };

// A layer of Qwen3.5-27B.
const KEY_HEADS = 16;
const HEADS = 48;
const SIZE = 128;
const { taps: TAPS } = STEP_LIMITS;

const channelsOf = ({ heads = HEADS }: Shape): number => (2 * KEY_HEADS + heads) * SIZE;

/** From half of a draft to all of it, so that the sequences' logs fill at different steps. */
const acceptedBy = (n: number, width: number): number => width - (n % (Math.floor(width / 2) + 1));

const stateBytes = ({ heads = HEADS, state }: Shape): number => heads * SIZE * SIZE * itemBytes(state);

/** In an average step. The state is stored, and the log emptied, once in each `period` steps. */
function bytesOf(shape: Shape): number {
  const { batch, width, heads = HEADS } = shape;
  const windowAndTokens = 2 * channelsOf(shape) * (2 * TAPS - 3 + 2 * width) + 3 * width * heads * SIZE;
  let bytes = 0;
  for (let n = 0; n < batch; n++) {
    const accepted = acceptedBy(n, width);
    const period = Math.floor((ENTRIES - width) / accepted) + 1;
    const entries = (accepted * (period + 1)) / 2 + width;
    bytes += stateBytes(shape) * (1 + 1 / period) + 4 * entries * heads * entryFloats(SIZE, SIZE) + windowAndTokens;
  }
  return Math.round(bytes);
}

function tokensOf(device: Device, { batch, width, heads = HEADS, depth }: Shape, seed: number): Tensors {
  const tokens = batch * width;
  const headCounts = { q: KEY_HEADS, k: KEY_HEADS, v: heads, gate: heads };
  const projection = device.randn([tokens, 2 * (KEY_HEADS + heads), SIZE], "bfloat16", { seed });
  const random = (columns: number, offset: number) =>
    device.randn([tokens, columns], "bfloat16", { seed: seed + offset });
  let end = 0;
  const views = Object.entries(headCounts).map(([name, count]) => {
    end += count;
    return [name, projection.narrow(1, end - count, count)];
  });
  const gates = depth ? { hidden: random(depth, 1) } : { a: random(heads, 1), b: random(heads, 2) };
  return { ...Object.fromEntries(views), ...gates };
}

const SHARED = ["aLog", "dtBias", "convWeight", "normWeight", "baWeight"];

export const stepWorkload: Workload<Shape> = {
  op: gdnStep,
  bytes: bytesOf,
  footprint: (shape) =>
    shape.batch * (stateBytes(shape) + 2 * product(stepLogShape([1, shape.heads ?? HEADS, SIZE, SIZE]))),

  make(device, shape, seed) {
    const { batch, width, heads = HEADS, depth } = shape;
    const channels = channelsOf(shape);
    const state = randomState(device, [batch, heads, SIZE, SIZE], shape.state, "keys-fastest", seed) as GdnState;
    const inputs = {
      ...tokensOf(device, shape, seed + 1),
      aLog: device.zeros([heads], "float32").fill(-2),
      dtBias: device.randn([heads], "float32", { seed }),
      convWeight: device.randn([channels, TAPS], "bfloat16", { seed, std: 0.5 }),
      normWeight: device.randn([SIZE], "bfloat16", { seed }),
      ...(depth && { baWeight: device.randn([2 * heads, depth], "bfloat16", { seed, std: depth ** -0.5 }) }),
      convState: device.zeros([batch, width + TAPS - 2, channels], "bfloat16").permute(0, 2, 1),
      state,
      log: createStepLog(state),
      slots: integers(device, [batch], (n) => n),
      accepted: integers(device, [batch], (n) => acceptedBy(n, width)),
    };
    return { inputs };
  },

  excerpts({ inputs: { slots, ...rest } }, { batch }) {
    const lastSequence = (tensors: Tensors): Tensors =>
      mapTensors(tensors, (it, name) =>
        SHARED.includes(name) ? it : it.narrow(0, ((batch - 1) * it.shape[0]) / batch, it.shape[0] / batch),
      );
    return [
      {
        inputs: { ...lastSequence(rest), slots: integers(slots.device, [1], () => 0) },
        pick: ({ data, convState }) => lastSequence({ data, convState }),
        tolerances: { data: { rowError: 6e-3 } },
      },
    ];
  },
};
