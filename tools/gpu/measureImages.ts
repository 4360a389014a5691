// Times denoising and the VAE's decoder beside compiled diffusers, and measures each mode's error at the real width.
// With `--alone` there is no peer, and so no error either.
// With `--qwen` it measures Qwen-Image in place of Flux and LongCat, and writes a report of its own.
// Usage: measureImages.ts [--tiny] [--alone] [--qwen [--steps N]]
import { join } from "node:path";
import { parseArgs } from "node:util";
import { device, loadTensors, type Tensor } from "../../packages/core/dist/index.js";
import { relativeError } from "../../packages/core/dist/kit.js";
import { loadPipeline } from "../../packages/diffusion/dist/index.js";
import { Denoiser } from "../../packages/diffusion/dist/pipeline/Denoiser.js";
import { Peers } from "./Peers.ts";
import { saveReport } from "./saveReport.ts";
import { scratchFolder } from "./scratchFolder.ts";
import { EIGHT_BITS, imageConfigs, type Mode, seededImageModel, showMode } from "./seededImageModels.ts";

const { values: flags } = parseArgs({
  options: {
    tiny: { type: "boolean", default: false },
    alone: { type: "boolean", default: false },
    qwen: { type: "boolean", default: false },
    steps: { type: "string" },
  },
});
if (flags.steps && !flags.qwen) throw new Error("--steps needs --qwen.");
const gpu = device(flags.tiny ? undefined : "cuda");
const configs = imageConfigs(flags.tiny);
const size = (real: number): number => (flags.tiny ? 2 : real);

const BF16: Mode = {};
const INT8: Mode = { quantize: "int8" };
const FP8: Mode = { quantize: "fp8", attention: "fp8" };

const EDIT = { family: "longcat", grid: { rows: size(53), columns: size(79) }, text: size(859), steps: 8 } as const;
const FLUX = { family: "flux", grid: { rows: size(64), columns: size(64) }, text: size(512), steps: size(28) } as const;
const QWEN = { family: "qwen", grid: FLUX.grid, text: size(64), steps: Number(flags.steps ?? size(40)) } as const;
const DECODES = size(flags.qwen ? 8 : 25);
type Work = typeof EDIT | typeof FLUX | typeof QWEN;

/** So many steps take the card to its power limit. */
const WARMING_STEPS = 10;

/** A warming run may be shorter than a timed one. */
type Run = (isWarming: boolean) => Tensor | Promise<Tensor>;

/** By the wall clock, after as many runs again to reach the power limit. */
async function milliseconds(runs: number, run: Run): Promise<number> {
  let start = 0;
  for (let i = 0; i < 2 * runs; i++) {
    if (i === runs) start = performance.now();
    (await run(i < runs)).dispose();
    await gpu.synchronize();
  }
  return (performance.now() - start) / runs;
}

/** Ours, theirs, ours. */
async function beside(peer: Peers | undefined, runs: number, run: Run): Promise<object> {
  const first = await milliseconds(runs, run);
  if (!peer) return { milliseconds: first };
  const theirs = await peer.ask<number>("images", { call: "milliseconds", runs });
  const ours = (first + (await milliseconds(runs, run))) / 2;
  return { milliseconds: ours, peer: theirs, ratio: theirs / ours };
}

async function timeDenoising({ family, grid, text, steps }: Work, mode: Mode, peer?: Peers): Promise<object> {
  const { model, networks } = await seededImageModel(family, configs, { device: gpu, ...mode });
  using denoiser = new Denoiser(gpu, model, networks.transformer);
  using promptEmbeds = gpu.randn([1, text, model.rules.textWidth], "bfloat16", { seed: 1 });
  using pooledEmbeds = family === "flux" ? gpu.randn([1, 768], "bfloat16", { seed: 2 }) : undefined;
  using reference =
    family === "longcat" ? gpu.randn([1, grid.rows * grid.columns, 64], "float32", { seed: 3 }) : undefined;
  const references = reference ? [{ latents: reference, grid }] : [];
  const job = { promptEmbeds, pooledEmbeds, references, grid, steps, guidance: 3.5, seed: 4 };
  const times = await beside(peer, 1, async (isWarming) => {
    const own = isWarming ? { ...job, steps: Math.min(steps, WARMING_STEPS) } : job;
    return (await denoiser.denoise(own)).latents;
  });
  for (const it of networks.owned) it[Symbol.dispose]();
  return { model: family, steps, mode: showMode(mode, gpu), ...times };
}

async function timeDecoding(family: "flux" | "qwen", peer?: Peers): Promise<object> {
  const shallow = { ...configs, [family]: imageConfigs(true)[family] };
  const { networks } = await seededImageModel(family, shallow, { device: gpu });
  const side = FLUX.grid.rows;
  using latents = gpu.randn([1, side ** 2, 64], "float32", { seed: 1 });
  const times = await beside(peer, DECODES, () => networks.vae.decode(latents, { rows: side, columns: side }));
  using large = gpu.randn([1, (2 * side) ** 2, 64], "float32", { seed: 1 });
  const doubled = await milliseconds(1, () => networks.vae.decode(large, { rows: 2 * side, columns: 2 * side }));
  for (const it of networks.owned) it[Symbol.dispose]();
  return { ...times, doubled };
}

/** Against diffusers in FP32: the last latents' relative error, and the mean distance of the picture's bytes. */
async function measureErrors(folder: string, request: object): Promise<object[]> {
  const { tensors } = await loadTensors(join(folder, "expected.safetensors"), { device: "cpu" });
  const { noise, promptEmbeds, pooledEmbeds, "float32 latents": want } = tensors as Record<string, Tensor<"float32">>;
  const wantPixels = await tensors["float32 pixels"].toBytes();
  const rowOf = async (mode: string, latents: Tensor, pixels: Uint8Array): Promise<object> => ({
    mode,
    percent: 100 * (await relativeError(latents, want)),
    pixels: pixels.reduce((sum, it, i) => sum + Math.abs(it - wantPixels[i]), 0) / pixels.length,
  });
  const rows = [
    await rowOf("diffusers, BF16", tensors["bfloat16 latents"], await tensors["bfloat16 pixels"].toBytes()),
  ];
  for (const mode of [BF16, INT8, EIGHT_BITS, FP8]) {
    using pipeline = await loadPipeline(folder, { device: gpu, ...mode });
    const { latents, pixels } = await pipeline.generate({ noise, promptEmbeds, pooledEmbeds, ...request });
    rows.push(await rowOf(showMode(mode, gpu), want.device.tensor(latents, want.shape, "float32"), pixels));
  }
  return rows;
}

/** Each has a process of its own, so that all compile at once. */
async function peerFor(call: string, args: object): Promise<Peers | undefined> {
  if (flags.alone) return undefined;
  const peer = new Peers();
  await peer.ask("images", { call, ...args });
  return peer;
}

/** Asking needs a GPU. */
async function versionsOf(peer: Peers | undefined): Promise<object | undefined> {
  return gpu.kind === "cuda" ? peer?.ask("versions") : undefined;
}

function denoisingPeer({ family, grid, text, steps }: Work, isFp8: boolean): Promise<Peers | undefined> {
  const noisy = grid.rows * grid.columns;
  const tokens = family === "longcat" ? 2 * noisy : noisy;
  const sizes = { family, config: configs[family], text, noisy, tokens, steps, fp8: isFp8 && gpu.kind === "cuda" };
  return peerFor("prepare", { work: "denoising", sizes });
}

const SIDE = 16 * FLUX.grid.rows;

/** Of a model with few blocks, after 4 steps. */
async function errorsOf({ family, text }: Work, config: object, vae: object): Promise<object[] | undefined> {
  const folder = scratchFolder();
  const steps = 4;
  const peer = await peerFor("write_folder", { folder, family, config, vae, side: SIDE, text, steps });
  peer?.[Symbol.dispose]();
  const errors = peer && (await measureErrors(folder, { width: SIDE, height: SIDE, steps }));
  if (errors) console.error(errors);
  return errors;
}

async function timeEach(rows: readonly (readonly [Work, Mode, Peers?])[]): Promise<object[]> {
  const timings: object[] = [];
  for (const [work, mode, peer] of rows) {
    timings.push(await timeDenoising(work, mode, peer));
    console.error(timings.at(-1));
    peer?.[Symbol.dispose]();
    gpu.trim();
  }
  return timings;
}

async function measureFluxAndLongCat(): Promise<void> {
  const [errors, ...peers] = await Promise.all([
    errorsOf(FLUX, { num_layers: 2, num_single_layers: 4, ...configs.flux }, configs.vae),
    denoisingPeer(EDIT, false),
    denoisingPeer(EDIT, true),
    denoisingPeer(FLUX, true),
    peerFor("prepare", { work: "decoding", sizes: { config: configs.vae, side: SIDE } }),
  ]);
  const versions = await versionsOf(peers[0]);
  const decoding = await timeDecoding("flux", peers[3]);
  peers[3]?.[Symbol.dispose]();
  const denoising = await timeEach([
    [EDIT, BF16, peers[0]],
    [EDIT, INT8],
    [EDIT, EIGHT_BITS, peers[1]],
    [EDIT, FP8],
    [FLUX, EIGHT_BITS, peers[2]],
  ]);
  saveReport("images", gpu, { versions, denoising, decoding, errors });
}

async function measureQwenImage(): Promise<void> {
  const [errors, ...peers] = await Promise.all([
    errorsOf(QWEN, { num_layers: 4, ...configs.qwen }, configs.qwenVae),
    denoisingPeer(QWEN, false),
    denoisingPeer(QWEN, true),
  ]);
  const versions = await versionsOf(peers[0]);
  const decoding = await timeDecoding("qwen");
  const denoising = await timeEach([
    [QWEN, BF16, peers[0]],
    [QWEN, EIGHT_BITS, peers[1]],
  ]);
  saveReport("qwen-image", gpu, { versions, denoising, decoding, errors });
}

await (flags.qwen ? measureQwenImage() : measureFluxAndLongCat());
