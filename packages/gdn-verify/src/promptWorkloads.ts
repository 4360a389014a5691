// Prompts of equal length through one whole layer of Qwen3.5-27B.
import type { Device, Tensor } from "@warpfuse/core";
import { mapTensors, type Tensors, type Workload } from "@warpfuse/core/kit";
import { convPrefill, gdnChunked } from "./index.ts";
import { integers, randomState } from "./recurrence/tuning.ts";

type Prompts = { b: number; tokens: number };

const [KEY_HEADS, HEADS, SIZE, TAPS] = [16, 48, 128, 4];
const CHANNELS = (2 * KEY_HEADS + HEADS) * SIZE;

/** With these decays, a state has forgotten all that came before so many tokens. */
const [RATE, EXCERPT] = [0.1, 256];

function indicesOf(device: Device, { b, tokens }: Prompts): Tensors {
  return { slots: integers(device, [b], (n) => n), cuSeqlens: integers(device, [b + 1], (n) => n * tokens) };
}

/** The last of `parts` equal parts along `dim`. */
function lastPart(tensor: Tensor, dim: number, parts: number): Tensor {
  const size = tensor.shape[dim] / parts;
  return tensor.narrow(dim, (parts - 1) * size, size);
}

const chunked: Workload<Prompts> = {
  op: gdnChunked,
  bytes: ({ b, tokens }) => 2 * b * tokens * (CHANNELS + HEADS * SIZE),

  make(device, problem, seed) {
    const rows = problem.b * problem.tokens;
    const mixed = device.randn([rows, CHANNELS / SIZE, SIZE], "bfloat16", { seed });
    const [q, k, v] = [KEY_HEADS, KEY_HEADS, HEADS].map((heads, i) => mixed.narrow(1, i * KEY_HEADS, heads));
    const [a, b] = [1, 2].map((i) => device.randn([rows, HEADS], "bfloat16", { seed: seed + i }));
    const [aLog, dtBias] = [Math.log(RATE), 0].map((it) => device.empty([HEADS], "float32").fill(it));
    const state = randomState(device, [problem.b, HEADS, SIZE, SIZE], "float32", "keys-fastest", seed + 3);
    return { inputs: { q, k, v, a, b, aLog, dtBias, state, ...indicesOf(device, problem) } };
  },

  // Of the last prompt's last key head: the first outputs, and the state that the last tokens leave.
  excerpts({ inputs: { q, k, v, a, b, aLog, dtBias, state } }, { b: batch, tokens }) {
    const length = Math.min(tokens, EXCERPT);
    const own = (it: Tensor): Tensor => lastPart(lastPart(it, 0, batch), 1, KEY_HEADS);
    const inputsFrom = (first: number): Tensors => ({
      ...mapTensors({ q, k, v, a, b }, (it) => own(it).narrow(0, first, length)),
      ...mapTensors({ aLog, dtBias }, (it) => lastPart(it, 0, KEY_HEADS)),
      ...{ state: own(state), ...indicesOf(q.device, { b: 1, tokens: length }) },
    });
    const tolerances = { out: { rowError: 0.03 }, state: { rowError: 0.03 } };
    return [
      { inputs: inputsFrom(0), pick: ({ out }) => ({ out: own(out).narrow(0, 0, length) }), tolerances },
      { inputs: inputsFrom(tokens - length), pick: (results) => ({ state: own(results.state) }), tolerances },
    ];
  },
};

const convolution: Workload<Prompts> = {
  op: convPrefill,
  bytes: ({ b, tokens }) => 4 * b * tokens * CHANNELS,

  make(device, problem, seed) {
    const x = device.randn([problem.b * problem.tokens, CHANNELS], "bfloat16", { seed });
    const weight = device.randn([CHANNELS, TAPS], "bfloat16", { seed: seed + 1, std: TAPS ** -0.5 });
    const state = device.zeros([problem.b, TAPS - 1, CHANNELS], "float32").permute(0, 2, 1);
    return { inputs: { x, weight, state, ...indicesOf(device, problem) } };
  },

  // The last channels of the last prompt.
  excerpts({ inputs: { x, weight, state } }, { b, tokens }) {
    const parts = CHANNELS / 16;
    const own = (it: Tensor): Tensor => lastPart(lastPart(it, 0, b), 1, parts);
    const inputs = { x: own(x), weight: lastPart(weight, 0, parts), state: own(state) };
    return [
      {
        inputs: { ...inputs, ...indicesOf(x.device, { b: 1, tokens }) },
        pick: (results) => ({ out: own(results.out), state: own(results.state) }),
        tolerances: { out: { rowError: 6e-3 } },
      },
    ];
  },
};

export const promptWorkloads: readonly Workload[] = [chunked, convolution];
