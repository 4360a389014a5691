// Speculative decoding through Qwen3.5's Gated DeltaNet layers. Requests join, leave and reuse slots.
// Random activations stand in for the drafter, and a coin for the sampler.
import { device, graphed, padToBucket, scope } from "@warpfuse/core";
import { loadGatedDeltaNet } from "@warpfuse/layers";
import { rmsNorm, scaledAdd } from "@warpfuse/ops";
import { loadStack, qwenWeights } from "./randomWeights.js";

const gpu = device();
const [depth, buckets, requests, longest] = gpu.kind === "cuda" ? [48, [1, 4, 16], 40, 120] : [2, [1, 3], 6, 8];
const [DRAFT, PROMPT] = [4, 6];
const layers = await loadStack(depth, loadGatedDeltaNet, (i) => qwenWeights(gpu, i));
const pools = layers.map((layer) => layer.createPool(buckets.at(-1), { width: DRAFT, deferred: true }));
const ones = gpu.empty([layers[0].width], "bfloat16").fill(1);
const ints = (values) => gpu.tensor(values, [values.length], "int32");
const tokens = (count) => gpu.randn([count, layers[0].width], "bfloat16");

function model(method, { x, ...indices }) {
  for (const [i, layer] of layers.entries()) {
    scope(() => {
      const y = layer[method]({ x: rmsNorm({ x, weight: ones }), pool: pools[i], ...indices });
      scaledAdd({ x, y, scale: ones }, { out: x });
    });
  }
  return x;
}

/** A slot of -1 pads the batch to a size that has a graph. */
function batchOf(running, size) {
  const padded = (field, filler) => ints(Array.from({ length: size }, (_, n) => running[n]?.[field] ?? filler));
  return { x: tokens(size * DRAFT), slots: padded("slot", -1), accepted: padded("accepted", 1) };
}

// The last request, which reuses a slot, is recorded. A rejected token's row is overwritten by the next step.
const [text, results] = [tokens(PROMPT + longest + DRAFT), tokens(PROMPT + longest + DRAFT)];
function record(target, x, running) {
  const n = running.findIndex(({ isLast }) => isLast);
  if (n >= 0) target.narrow(0, running[n].length, DRAFT).copyFrom(x.narrow(0, n * DRAFT, DRAFT));
}

function prefill(slot, x) {
  for (const pool of pools) pool.clear(slot);
  return model("prefill", { x, slots: ints([slot]), cuSeqlens: ints([0, x.shape[0]]) });
}

const verify = graphed((inputs) => model("verify", inputs));
for (const size of buckets) await verify.warmUp(batchOf([], size));

const free = Array.from({ length: buckets.at(-1) }, (_, slot) => slot);
const stepTimes = [];
let [running, waiting, produced] = [[], requests, 0];
while (waiting > 0 || running.length > 0) {
  const began = performance.now();
  if (waiting > 0 && free.length > 0) {
    const [slot, isLast] = [free.pop(), --waiting === 0];
    scope(() => void prefill(slot, isLast ? text.narrow(0, 0, PROMPT).clone() : tokens(PROMPT)));
    const left = isLast ? longest : 1 + Math.floor(Math.random() * longest);
    running.push({ slot, isLast, accepted: 1, length: PROMPT, left });
  }
  scope(() => {
    const batch = batchOf(running, padToBucket(running.length, buckets));
    record(text, batch.x, running);
    record(results, verify(batch), running);
  });
  await gpu.synchronize();
  for (const request of running) {
    request.accepted = Math.min(1 + Math.floor(Math.random() * DRAFT), request.left);
    request.left -= request.accepted;
    request.length += request.accepted;
    produced += request.accepted;
    if (request.left === 0) free.push(request.slot);
  }
  running = running.filter(({ left }) => left > 0);
  stepTimes.push(performance.now() - began);
}

const seconds = stepTimes.reduce((a, b) => a + b) / 1000;
const p99 = stepTimes.sort((a, b) => a - b)[Math.ceil(0.99 * stepTimes.length) - 1];
console.log(`${requests} requests, ${verify.audit().misses} misses`);
console.log(`${(produced / seconds).toFixed(0)} tokens a second, p99 step ${p99.toFixed(1)} ms`);

const [got, want] = await Promise.all([results, prefill(0, text)].map((it) => it.narrow(0, PROMPT, longest).toArray()));
console.log(`${got.filter((it, i) => it !== want[i]).length} of the last request's values differ from one prefill's`);
