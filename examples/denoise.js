// A denoising loop over Flux's single-stream blocks, with INT8 weights, as one graph.
import { device, graphed, scope } from "@warpfuse/core";
import { loadFluxSingleBlock, ropeTable } from "@warpfuse/layers";
import { scaledAdd } from "@warpfuse/ops";
import { fluxWeights, loadStack } from "./randomWeights.js";

const gpu = device();
const [depth, side, steps] = gpu.kind === "cuda" ? [20, 64, 8] : [2, 3, 2];
const blocks = await loadStack(depth, loadFluxSingleBlock, (i) => fluxWeights(gpu, i));
const [{ width }] = blocks;
const positions = Array.from({ length: side * side }, (_, i) => [0, Math.floor(i / side), i % side]);
const table = ropeTable(gpu, positions, { axes: [16, 56, 56] });

// The timestep travels in tensors: a plain number would be part of the graph's signature.
const step = graphed(({ latent, condition, stride }) => {
  let x = latent.contiguous();
  for (const block of blocks) {
    const before = x;
    x = block.forward({ x, condition, ...table });
    before.dispose();
  }
  return scaledAdd({ x: latent, y: x, scale: stride });
});

const inputsAt = (t, latent) => ({
  latent,
  condition: gpu.tensor(
    Array.from({ length: width }, (_, i) => Math.cos((t * i) / width)),
    [1, width],
    "bfloat16",
  ),
  stride: gpu.empty([width], "float32").fill(-1 / steps),
});

const latent = gpu.randn([1, side * side, width], "bfloat16", { seed: 1 });
await step.warmUp(inputsAt(0, latent));
const start = performance.now();
for (let t = steps; t > 0; t--) scope(() => void latent.copyFrom(step(inputsAt(t, latent))));
await gpu.synchronize();
const { hits, misses } = step.audit();
console.log(`${hits} steps, ${misses} misses, ${((performance.now() - start) / steps).toFixed(1)} ms a step`);
console.log("first values:", ...(await latent.toArray()).subarray(0, 3));
