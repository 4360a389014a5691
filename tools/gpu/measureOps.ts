// Prints the microseconds of a decoder's small operations at the sizes of Qwen3.5-27B: `node tools/gpu/measureOps.ts`.
// Few rows stay in L2, as they do between the products of a decoding step. 8192 rows come from memory.
import { device, type Tensor } from "../../packages/core/dist/index.js";
import { callForResults, disposeAll, type Tensors, timeCalls, type Workload } from "../../packages/core/dist/kit.js";
import {
  addRmsNorm,
  embedding,
  normGate,
  type OutputFormat,
  pixelNorm,
  rescoreLogits,
  rmsNorm,
  ropeAppend,
  type SamplingSettings,
  sample,
  samplingSettings,
  sigmoidGate,
  swiglu,
} from "../../packages/ops/dist/index.js";

/** Makes the inputs for this many rows, and gives the call to time. */
type Problem = (rows: number) => () => void;

const HIDDEN = 5120;
const MLP = 17408;
const VOCABULARY = 248_320;
const PAGE_SIZE = 64;
const REPLAYS = 7;
const LAUNCHES = 32;

const gpu = device();
const inputs: Tensor[] = [];

function kept<T extends Tensor>(tensor: T): T {
  inputs.push(tensor);
  return tensor;
}

const random = (...shape: number[]): Tensor<"bfloat16"> => kept(gpu.randn(shape, "bfloat16", { seed: inputs.length }));
const counting = (length: number): Tensor<"int32"> =>
  kept(
    gpu.tensor(
      Array.from({ length }, (_, i) => i),
      [length],
      "int32",
    ),
  );

function calling(op: Workload["op"], make: (rows: number) => Tensors, options = {}): Problem {
  return (rows) => {
    const call = { inputs: make(rows), options };
    return () => disposeAll(callForResults(op, call));
  };
}

function fused(name: string, problem: (format: OutputFormat) => Problem): [string, Problem][] {
  const quantised = { quantize: "int8", rotate: 256 } as const;
  const oneBlock = { ...quantised, config: { clusterSize: 1 } };
  const hasClusters = name !== "addRmsNorm" && gpu.info.computeCapability[0] === 9;
  const fp8 = { "block FP8": { quantize: "fp8", block: 128 }, "row FP8": { quantize: "fp8" } } as const;
  const formats = {
    BF16: {},
    ...fp8,
    "rotated INT8": quantised,
    ...(hasClusters && { "rotated INT8, no cluster": oneBlock }),
  };
  return Object.entries(formats).map(([title, format]) => [`${name}, ${title}`, problem(format)]);
}

function sampling(settings: SamplingSettings, std: number): Problem {
  return calling(sample, (rows) => ({
    logits: kept(gpu.randn([rows, VOCABULARY], "bfloat16", { seed: 1, std })),
    settings: kept(gpu.tensor(Array(rows).fill(samplingSettings(settings)).flat(), [rows, 8], "float32")),
    seeds: kept(gpu.empty([rows], "int64").fill(1)),
    positions: counting(rows),
  }));
}

const cache = (rows: number): Tensor<"bfloat16"> => random(Math.ceil(rows / PAGE_SIZE), PAGE_SIZE, 4, 256);

const LAYER_OPS: [string, Problem][] = [
  ["embedding", calling(embedding, (rows) => ({ table: random(rows, HIDDEN), ids: counting(rows) }))],
  ["rmsNorm", calling(rmsNorm, (rows) => ({ x: random(rows, HIDDEN), weight: random(HIDDEN) }))],
  ...fused("addRmsNorm", (format) =>
    calling(
      addRmsNorm,
      (rows) => ({ x: random(rows, HIDDEN), residual: random(rows, HIDDEN), weight: random(HIDDEN) }),
      format,
    ),
  ),
  ...fused("swiglu", (format) =>
    calling(swiglu, (rows) => ({ gate: random(rows, MLP), up: random(rows, MLP) }), format),
  ),
  ...fused("sigmoidGate", (format) =>
    calling(sigmoidGate, (rows) => ({ x: random(rows, 24, 256), gate: random(rows, 24, 256) }), format),
  ),
  ...fused("normGate", (format) =>
    calling(
      normGate,
      (rows) => ({ x: random(rows, 48, 128), gate: random(rows, 48, 128), weight: random(128) }),
      format,
    ),
  ),
  [
    "ropeAppend",
    calling(ropeAppend, (rows) => ({
      q: random(rows, 24, 256),
      k: random(rows, 4, 256),
      v: random(rows, 4, 256),
      qNorm: random(256),
      kNorm: random(256),
      frequencies: kept(gpu.empty([32], "float32").fill(0.1)),
      positions: counting(rows),
      cacheRows: counting(rows),
      kCache: cache(rows),
      vCache: cache(rows),
    })),
  ],
];

const IMAGE_OPS: [string, Problem][] = [144, 288].map((channels) => [
  `pixelNorm with SiLU, ${channels} channels`,
  calling(pixelNorm, (rows) => ({ x: random(rows, channels), weight: random(channels) }), { activation: "silu" }),
]);

// Top-p alone takes longer the flatter the distribution is, so it is timed on a peaked one and a flat one.
const SAMPLERS: [string, Problem][] = [
  ["sample, greedy", sampling({ temperature: 0 }, 3)],
  ["sample, no filter", sampling({}, 3)],
  ["sample, top-k 20 and top-p 0.95", sampling({ topK: 20, topP: 0.95 }, 3)],
  ["sample, top-p 0.95, logits of deviation 8", sampling({ topP: 0.95 }, 8)],
  ["sample, top-p 0.95, logits of deviation 2", sampling({ topP: 0.95 }, 2)],
  [
    "rescoreLogits",
    calling(rescoreLogits, (rows) => ({
      logits: kept(gpu.randn([rows, VOCABULARY], "float32", { seed: 1 })),
      x: random(rows, HIDDEN),
      weight: random(VOCABULARY, HIDDEN),
    })),
  ],
];

async function printTimes(problems: readonly [string, Problem][], rowCounts: readonly number[]): Promise<void> {
  const print = (title: string, cells: readonly string[]): void =>
    console.log(title.padEnd(44) + cells.map((it) => it.padStart(9)).join(""));
  print(`Microseconds on ${gpu.info.name}`, rowCounts.map(String));
  for (const [title, problem] of problems) {
    const times: string[] = [];
    for (const rows of rowCounts) {
      const run = problem(rows);
      run();
      times.push((await timeCalls(gpu, [run], REPLAYS, LAUNCHES)).toFixed(1));
      for (const input of inputs.splice(0)) input.dispose();
    }
    print(title, times);
  }
}

await printTimes(LAYER_OPS, [1, 4, 64, 8192]);
await printTimes(IMAGE_OPS, [256 ** 2, 1024 ** 2]);
await printTimes(SAMPLERS, [1, 4, 64]);
