// One verify step of Qwen3.5-27B's Gated DeltaNet layers, with the heads shared among the ranks.
// torchrun --nproc-per-node 4 --no-python node examples/fourRanks.js /shared/folder/nccl-id
import { graphed } from "@warpfuse/core";
import { loadGatedDeltaNet } from "@warpfuse/layers";
import { communicator as join } from "@warpfuse/nccl";
import { rmsNorm, scaledAdd } from "@warpfuse/ops";
import { loadStack, qwenWeights } from "./randomWeights.js";

const communicator = await join({ idFile: process.argv[2] });
const gpu = communicator.device;
const layers = await loadStack(4, loadGatedDeltaNet, (i) => qwenWeights(gpu, i), { communicator });
const pools = layers.map((layer) => layer.createPool(1, { deferred: true }));
const ones = gpu.empty([layers[0].width], "bfloat16").fill(1);

const step = graphed(({ x, ...indices }) => {
  for (const [i, layer] of layers.entries()) {
    const y = layer.verify({ x: rmsNorm({ x, weight: ones }), pool: pools[i], ...indices });
    x = scaledAdd({ x, y, scale: ones });
  }
  return x;
});
const inputs = {
  x: gpu.randn([4, layers[0].width], "bfloat16", { seed: 1 }),
  slots: gpu.tensor([0], [1], "int32"),
  accepted: gpu.tensor([1], [1], "int32"),
};
await step.warmUp(inputs);
console.log(`rank ${communicator.rank} of ${communicator.size}:`, ...(await step(inputs).toArray()).subarray(0, 3));
await communicator.dispose();
