import type { Device } from "@warpfuse/core";
import { itemBytes, mapTensors, product, type Tensors, type Workload } from "@warpfuse/core/kit";
import { createDraftLog, type GdnState, gdnVerify, gdnVerifyDeferred } from "./index.ts";
import { promptWorkloads } from "./promptWorkloads.ts";
import { draftLogShape } from "./recurrence/draftLog.ts";
import type { Order } from "./recurrence/plan.ts";
import { integers, randomState } from "./recurrence/tuning.ts";
import { stepWorkload } from "./step/workload.ts";

type Shape = { batch: number; state: "float32" | "bfloat16"; order?: Order };

/** One of four ranks of Qwen3.5-27B, with three draft tokens and the one that is always kept. */
const [KEY_HEADS, HEADS, SIZE, WIDTH] = [4, 12, 128, 4];

/** Column views of one projection, as servers pass them: q, k, v, the norm's gate, b, a. */
function tokenInputs(device: Device, tokens: number, seed: number): Tensors {
  const projection = device.randn([tokens, 2 * (KEY_HEADS * SIZE + HEADS * SIZE + HEADS)], "bfloat16", { seed });
  const shapes = {
    q: [KEY_HEADS, SIZE],
    k: [KEY_HEADS, SIZE],
    v: [HEADS, SIZE],
    gate: [HEADS, SIZE],
    b: [HEADS],
    a: [HEADS],
  };
  let end = 0;
  const { gate, ...views } = Object.fromEntries(
    Object.entries(shapes).map(([name, shape]) => {
      end += product(shape);
      return [name, projection.narrow(1, end - product(shape), product(shape)).reshape([tokens, ...shape])];
    }),
  );
  return {
    ...views,
    aLog: device.zeros([HEADS], "float32").fill(-2),
    dtBias: device.randn([HEADS], "float32", { seed }),
  };
}

function workload(op: Workload["op"], isDeferred: boolean): Workload<Shape> {
  const slotsEach = isDeferred ? 1 : WIDTH;
  const slotsShape = (batch: number): number[] => (isDeferred ? [batch] : [batch, WIDTH]);
  const stateBytes = ({ batch, state }: Shape): number => batch * HEADS * SIZE * SIZE * itemBytes(state);
  const logBytes = ({ batch }: Shape): number => 4 * product(draftLogShape([batch, HEADS, SIZE, SIZE], WIDTH));
  const footprint = (shape: Shape): number => slotsEach * stateBytes(shape) + (isDeferred ? logBytes(shape) : 0);
  return {
    op,
    demo: { model: "Qwen3.5-27B", cuda: { batch: 64, state: "float32" }, cpu: { batch: 1, state: "float32" } },
    variants: [{ order: "values-fastest" }, { order: "keys-fastest" }],
    footprint,
    bytes: (shape) => footprint(shape) + (isDeferred ? footprint(shape) : stateBytes(shape)),

    make(device, { batch, state: dtype, order = "values-fastest" }, seed) {
      const state = randomState(device, [batch * slotsEach, HEADS, SIZE, SIZE], dtype, order, seed) as GdnState;
      const inputs = {
        ...tokenInputs(device, batch * WIDTH, seed + 1),
        state,
        slots: integers(device, slotsShape(batch), (i) => i),
        accepted: integers(device, [batch], (n) => 1 + ((3 * n + 1) % WIDTH)),
        ...(isDeferred && { log: createDraftLog(state, WIDTH) }),
      };
      return { inputs };
    },

    excerpts({ inputs: { aLog, dtBias, slots, ...rest } }, { batch, state }) {
      const lastSequence = (tensors: Tensors): Tensors =>
        mapTensors(tensors, (it) => it.narrow(0, ((batch - 1) * it.shape[0]) / batch, it.shape[0] / batch));
      return [
        {
          inputs: { ...lastSequence(rest), aLog, dtBias, slots: integers(slots.device, slotsShape(1), (i) => i) },
          pick: ({ out, state }) => lastSequence({ out, state }),
          tolerances: { out: { rowError: 6e-3 }, state: { rowError: state === "float32" ? 1e-5 : 6e-3 } },
        },
      ];
    },
  };
}

export const workloads: readonly Workload[] = [
  workload(gdnVerify, false),
  workload(gdnVerifyDeferred, true),
  ...promptWorkloads,
  stepWorkload,
];
