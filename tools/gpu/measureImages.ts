// Times denoising and the VAE's decoder beside compiled diffusers, and measures each mode's error at the real width.
// Usage: measureImages.ts [--tiny] [--alone]. With `--alone` there is no peer, and so no error either.
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { device, loadTensors, type Tensor } from "../../packages/core/dist/index.js";
import { relativeError } from "../../packages/core/dist/kit.js";
import { loadPipeline } from "../../packages/diffusion/dist/index.js";
import { Denoiser } from "../../packages/diffusion/dist/pipeline/Denoiser.js";
import { Peers } from "./Peers.ts";
import { saveReport } from "./saveReport.ts";
import { EIGHT_BITS, imageConfigs, type Mode, seededImageModel, showMode } from "./seededImageModels.ts";

const { values: flags } = parseArgs({
  options: { tiny: { type: "boolean", default: false }, alone: { type: "boolean", default: false } },
});
const [gpu, configs] = [device(flags.tiny ? undefined : "cuda"), imageConfigs(flags.tiny)];
const size = (real: number): number => (flags.tiny ? 2 : real);

const [BF16, INT8, FP8]: Mode[] = [{}, { quantize: "int8" }, { quantize: "fp8", attention: "fp8" }];

const EDIT = { family: "longcat", grid: { rows: size(53), columns: size(79) }, text: size(859), steps: 8 } as const;
const FLUX = { family: "flux", grid: { rows: size(64), columns: size(64) }, text: size(512), steps: size(28) } as const;
const DECODES = size(25);
type Work = typeof EDIT | typeof FLUX;

/** By the wall clock, after as many runs again to reach the power limit. */
async function milliseconds(runs: number, run: () => Tensor | Promise<Tensor>): Promise<number> {
  let start = 0;
  for (let i = 0; i < 2 * runs; i++) {
    if (i === runs) start = performance.now();
    (await run()).dispose();
    await gpu.synchronize();
  }
  return (performance.now() - start) / runs;
}

/** Ours, theirs, ours. */
async function beside(peer: Peers | undefined, runs: number, run: () => Tensor | Promise<Tensor>): Promise<object> {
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
    family === "flux" ? undefined : gpu.randn([1, grid.rows * grid.columns, 64], "float32", { seed: 3 });
  const references = reference ? [{ latents: reference, grid }] : [];
  const job = { promptEmbeds, pooledEmbeds, references, grid, steps, guidance: 3.5, seed: 4 };
  const times = await beside(peer, 1, async () => (await denoiser.denoise(job)).latents);
  for (const it of networks.owned) it[Symbol.dispose]();
  return { model: family, steps, mode: showMode(mode, gpu), ...times };
}

async function timeDecoding(peer?: Peers): Promise<object> {
  const { networks } = await seededImageModel("flux", { ...imageConfigs(true), vae: configs.vae }, { device: gpu });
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
  const errorsOf = async (mode: string, latents: Tensor, pixels: Uint8Array): Promise<object> => ({
    ...{ mode, percent: 100 * (await relativeError(latents, want)) },
    pixels: pixels.reduce((sum, it, i) => sum + Math.abs(it - wantPixels[i]), 0) / pixels.length,
  });
  const rows = [
    await errorsOf("diffusers, BF16", tensors["bfloat16 latents"], await tensors["bfloat16 pixels"].toBytes()),
  ];
  for (const mode of [BF16, INT8, EIGHT_BITS, FP8]) {
    using pipeline = await loadPipeline(folder, { device: gpu, ...mode });
    const { latents, pixels } = await pipeline.generate({ noise, promptEmbeds, pooledEmbeds, ...request });
    rows.push(await errorsOf(showMode(mode, gpu), want.device.tensor(latents, want.shape, "float32"), pixels));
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

function denoisingPeer({ family, grid, text, steps }: Work, isFp8: boolean): Promise<Peers | undefined> {
  const noisy = grid.rows * grid.columns;
  const tokens = family === "flux" ? noisy : 2 * noisy;
  const sizes = { family, config: configs[family], text, noisy, tokens, steps, fp8: isFp8 && gpu.kind === "cuda" };
  return peerFor("prepare", { work: "denoising", sizes });
}

const [folder, side, steps] = [mkdtempSync(join(tmpdir(), "warpfuse-")), 16 * FLUX.grid.rows, 4];
const shallow = { num_layers: 2, num_single_layers: 4, ...configs.flux };
const writing = peerFor("write_folder", { folder, config: shallow, vae: configs.vae, side, text: FLUX.text, steps });
const [errors, ...peers] = await Promise.all([
  writing.then((peer) => {
    peer?.[Symbol.dispose]();
    return peer && measureErrors(folder, { width: side, height: side, steps });
  }),
  ...([denoisingPeer(EDIT, false), denoisingPeer(EDIT, true), denoisingPeer(FLUX, true)] as const),
  peerFor("prepare", { work: "decoding", sizes: { config: configs.vae, side } }),
]);
const decoding = await timeDecoding(peers[3]);
const denoising: object[] = [];
for (const [work, mode, peer] of [
  [EDIT, BF16, peers[0]],
  [EDIT, INT8],
  [EDIT, EIGHT_BITS, peers[1]],
  [EDIT, FP8],
  [FLUX, EIGHT_BITS, peers[2]],
] as const) {
  denoising.push(await timeDenoising(work, mode, peer));
  gpu.trim();
}
for (const peer of peers) peer?.[Symbol.dispose]();
saveReport("images", gpu, { denoising, decoding, errors });
