// Stand-ins for checkpoints, with the names and shapes of the real ones. For a real one, use loadTensors.
// Sizes are the models' own on a GPU, and small on the CPU.

function checkpoint(device, shapes, seed) {
  const tensorOf = (name, shape, i) => {
    if (shape.length > 1) return device.randn(shape, "bfloat16", { seed: 100 * seed + i, std: shape.at(-1) ** -0.5 });
    return device.empty(shape, "bfloat16").fill(name === "A_log" ? -2 : 1);
  };
  const tensors = Object.entries(shapes).map(([name, shape], i) => [`layer.${name}`, tensorOf(name, shape, i)]);
  return { tensors: Object.fromEntries(tensors), metadata: {} };
}

export function fluxWeights(device, seed) {
  const width = device.kind === "cuda" ? 3072 : 128;
  const shapes = {
    "modulation.lin.weight": [3 * width, width],
    "linear1.weight": [7 * width, width],
    "linear2.weight": [width, 5 * width],
    "norm.query_norm.scale": [128],
    "norm.key_norm.scale": [128],
  };
  return checkpoint(device, shapes, seed);
}

export function qwenWeights(device, seed) {
  const [width, keyHeads, heads, size] = device.kind === "cuda" ? [5120, 16, 48, 128] : [32, 1, 2, 16];
  const channels = (2 * keyHeads + heads) * size;
  const shapes = {
    "in_proj_qkv.weight": [channels, width],
    "in_proj_z.weight": [heads * size, width],
    "in_proj_b.weight": [heads, width],
    "in_proj_a.weight": [heads, width],
    "conv1d.weight": [channels, 1, 4],
    A_log: [heads],
    dt_bias: [heads],
    "norm.weight": [size],
    "out_proj.weight": [width, heads * size],
  };
  return checkpoint(device, shapes, seed);
}

export function deepSeekWeights(device, seed) {
  const [width, heads, queryRank, rank] = device.kind === "cuda" ? [7168, 128, 1536, 512] : [32, 4, 16, 16];
  const shapes = {
    "q_a_proj.weight": [queryRank, width],
    "q_a_layernorm.weight": [queryRank],
    "q_b_proj.weight": [heads * 192, queryRank],
    "kv_a_proj_with_mqa.weight": [rank + 64, width],
    "kv_a_layernorm.weight": [rank],
    "kv_b_proj.weight": [heads * 256, rank],
    "o_proj.weight": [width, heads * 128],
  };
  return checkpoint(device, shapes, seed);
}

/** Loads `count` layers as INT8, freeing each one's float weights before the next are made. */
export async function loadStack(count, load, weights, options = {}) {
  const layers = [];
  for (let i = 0; i < count; i++) {
    const file = weights(i);
    layers.push(await load(file, "layer", { quantize: true, ...options }));
    for (const tensor of Object.values(file.tensors)) tensor.dispose();
  }
  return layers;
}
