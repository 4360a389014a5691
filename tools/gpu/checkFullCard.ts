// What must still work when the pool's cache fills the card. It takes all of the GPU's memory, so it runs alone.
import assert from "node:assert/strict";
import { device, scope, type Tensor } from "../../packages/core/dist/index.js";
import { geluCat } from "../../packages/gelu-cat/dist/index.js";

const gpu = device("cuda");
const GB = 2 ** 30;

function fillCard(): Tensor[] {
  const tensors: Tensor[] = [];
  for (let size = GB; size >= 2 ** 19; size /= 2) {
    try {
      for (;;) tensors.push(gpu.empty([size], "uint8"));
    } catch {}
  }
  return tensors;
}

function callWithRows(rows: number): void {
  scope(
    () => void geluCat({ attention: gpu.empty([rows, 3072], "bfloat16"), mlp: gpu.empty([rows, 12288], "bfloat16") }),
  );
}

let mostReserved = 0;
for (let i = 1; i <= 500; i++) {
  callWithRows(1 + ((i * 7919) % 16384));
  mostReserved = Math.max(mostReserved, gpu.memory().reservedBytes);
}
const ratio = mostReserved / gpu.memory().peakBytes;
console.log(`500 calls of varying shape reserved ${ratio.toFixed(2)} times their peak`);
assert.ok(ratio <= 1.5);

const x = gpu.zeros([2 ** 24], "int32");
const replayOnce = (graph: Disposable & { replay(): unknown }): void => {
  graph.replay();
  graph[Symbol.dispose]();
};
const large = (): void => gpu.zeros([4 * GB], "uint8").dispose();
const actions: Record<string, () => unknown> = {
  "a readback": () => x.toBytes(),
  "300 streams": () => Array.from({ length: 300 }, () => gpu.stream()).map((it) => it.run(() => x.fill(1))),
  "a graph of 30,000 launches": () => replayOnce(gpu.capture(() => Array.from({ length: 30_000 }, () => x.fill(1)))),
  "a capture of a tensor larger than any block": () => replayOnce(gpu.capture(large)),
  "an arena": () => {
    using arena = gpu.arena();
    replayOnce(gpu.capture(large, { arena }));
  },
};
for (const [name, action] of Object.entries(actions)) {
  for (const tensor of fillCard()) tensor.dispose();
  await action();
  await gpu.synchronize();
  console.log(`with the card full of cached blocks: ${name}`);
}

const ballast = fillCard();
assert.equal((await x.toBytes()).length, x.byteLength);
for (const tensor of ballast) tensor.dispose();
console.log("with the card full of tensors: a readback");

gpu.trim();
const { freeBytes } = gpu.memory();
assert.ok(freeBytes > 0.95 * gpu.info.totalMemory);
const weights = gpu.empty([Math.floor(0.85 * freeBytes)], "uint8");
const step = (): void => gpu.zeros([Math.floor(0.1 * freeBytes)], "uint8").dispose();
step();
replayOnce(gpu.capture(step));
await gpu.synchronize();
weights.dispose();
console.log("with weights on 85% of the card: a step of 10%, and then its capture");
