// A long prompt through DeepSeek V3's attention, a chunk at a time. Only the latent and the RoPE key are kept.
import { device, scope } from "@warpfuse/core";
import { loadMla, ropeTable } from "@warpfuse/layers";
import { deepSeekWeights, loadStack } from "./randomWeights.js";

const gpu = device();
const [length, chunk] = gpu.kind === "cuda" ? [16384, 4096] : [12, 4];
const [layer] = await loadStack(1, loadMla, (i) => deepSeekWeights(gpu, i));
const prompt = gpu.randn([1, length, layer.width], "bfloat16", { seed: 1 });

let past;
for (let first = 0; first < length; first += chunk) {
  const positions = Array.from({ length: chunk }, (_, i) => first + i);
  const { out, ...cache } = scope(() =>
    layer.forward({ x: prompt.narrow(1, first, chunk), ...ropeTable(gpu, positions, { axes: [64] }), past }),
  );
  for (const tensor of [out, ...Object.values(past ?? {})]) tensor.dispose();
  past = cache;
}
await gpu.synchronize();
const bytes = (past.latent.byteLength + past.ropeKey.byteLength) / length;
console.log(`${past.latent.shape[1]} tokens cached, ${bytes} bytes each`);
