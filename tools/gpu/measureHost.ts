// Core's own figures: what a call costs the host, and how fast a checkpoint loads.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Device, saveTensors, scope } from "../../packages/core/dist/index.js";
import { disposeAll, median } from "../../packages/core/dist/kit.js";
import { geluCat } from "../../packages/gelu-cat/dist/index.js";
import type { ResultRow } from "../results.ts";
import type { Peers } from "./Peers.ts";

/** Few enough that the launch queue never fills, so the host alone is timed. tools/peers/host.py does the same. */
const CALLS = 500;
const BATCHES = 41;

async function hostMicroseconds(gpu: Device, call: () => void): Promise<number> {
  const samples: number[] = [];
  for (let batch = 0; batch < BATCHES; batch++) {
    const start = performance.now();
    for (let i = 0; i < CALLS; i++) call();
    samples.push((1000 * (performance.now() - start)) / CALLS);
    await gpu.synchronize();
  }
  return median(samples);
}

async function measureCall(gpu: Device, peers: Peers, allocates: boolean): Promise<ResultRow> {
  const [attention, mlp, out] = [64, 64, 128].map((width) => gpu.randn([4, width], "bfloat16"));
  const call = (): void => geluCat({ attention, mlp }, allocates ? {} : { out }).dispose();
  const first = await hostMicroseconds(gpu, call);
  const eager = await peers.ask<number>("host_call", { allocates });
  const microseconds = (first + (await hostMicroseconds(gpu, call))) / 2;
  return { group: "host cost", op: "geluCat", shape: { allocates }, microseconds, peers: { eager } };
}

/** In a new process, so that its peak memory is the load's. */
function loadOnce(path: string): { microseconds: number; peakMegabytes: number } {
  const program = `
    import { device, loadTensors } from "./packages/core/dist/index.js";
    const gpu = device("cuda");
    await gpu.zeros([1], "uint8").toBytes();
    let peak = 0;
    const sample = () => { peak = Math.max(peak, process.memoryUsage.rss()); };
    const sampler = setInterval(sample, 10);
    const start = performance.now();
    await loadTensors(${JSON.stringify(path)}, { device: gpu });
    await gpu.synchronize();
    const microseconds = 1000 * (performance.now() - start);
    clearInterval(sampler);
    sample();
    console.log(JSON.stringify({ microseconds, peakMegabytes: Math.round(peak / 1e6) }));`;
  return JSON.parse(execFileSync("node", ["--input-type=module", "--eval", program], { encoding: "utf8" }));
}

async function measureLoad(gpu: Device, peers: Peers): Promise<ResultRow> {
  const folder = mkdtempSync(join(tmpdir(), "warpfuse-"));
  try {
    const path = join(folder, "checkpoint.safetensors");
    const tensors = scope(() => {
      const layers = Array.from({ length: 48 }, (_, i) => [`layer${i}`, gpu.randn([4096, 4096], "bfloat16")]);
      return { ...Object.fromEntries(layers), embedding: gpu.randn([270_000, 8192], "bfloat16") };
    });
    await saveTensors(path, tensors);
    disposeAll(tensors);
    const first = loadOnce(path);
    const safetensors = await peers.ask<number>("load", { path });
    const second = loadOnce(path);
    const shape = { gigabytes: 6, peakHostMegabytes: Math.max(first.peakMegabytes, second.peakMegabytes) };
    const microseconds = (first.microseconds + second.microseconds) / 2;
    return { group: "loading", op: "loadTensors", shape, microseconds, peers: { safetensors } };
  } finally {
    rmSync(folder, { recursive: true });
  }
}

export async function measureHost(gpu: Device, peers: Peers): Promise<ResultRow[]> {
  const rows = [
    await measureCall(gpu, peers, false),
    await measureCall(gpu, peers, true),
    await measureLoad(gpu, peers),
  ];
  for (const row of rows) console.log(JSON.stringify(row));
  return rows;
}
