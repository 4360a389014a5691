// Times a step with one LoRA of rank 32 on every linear layer, merged and beside the layers, against a step without.
// Usage: measureLoras.ts [--tiny] [--only PATTERN]. It fails if a merged step takes over 1.1 times as long.
import { join } from "node:path";
import { parseArgs } from "node:util";
import { device, saveTensors, scope, type Tensor } from "../../packages/core/dist/index.js";
import { disposeAll, relativeError } from "../../packages/core/dist/kit.js";
import { adapt } from "../../packages/diffusion/dist/lora/adapt.js";
import { loraTargets } from "../../packages/diffusion/dist/lora/loraTargets.js";
import { readLoras } from "../../packages/diffusion/dist/lora/readLora.js";
import type { Blueprint, Transformer } from "../../packages/diffusion/dist/models/networks.js";
import { Denoiser } from "../../packages/diffusion/dist/pipeline/Denoiser.js";
import { tensorsOf } from "../../packages/layers/dist/index.js";
import { saveReport } from "./saveReport.ts";
import { scratchFolder } from "./scratchFolder.ts";
import {
  EIGHT_BITS,
  type FamilyName,
  imageConfigs,
  type Mode,
  seededImageModel,
  showMode,
} from "./seededImageModels.ts";

const { values: flags } = parseArgs({
  options: { tiny: { type: "boolean", default: false }, only: { type: "string", default: "" } },
});
const gpu = device(flags.tiny ? undefined : "cuda");

const RANK = 32;
const MOST_RATIO = 1.1;
/** Of the update, as a share of the weights'. */
const SIZE = 0.05;
const SIDE_TOKENS = flags.tiny ? 2 : 64;
const TEXT_TOKENS = flags.tiny ? 2 : 512;
const STEPS = flags.tiny ? 2 : 5;

async function writeLora(path: string, { groups }: Blueprint<Transformer>): Promise<void> {
  const matrices = tensorsOf(groups.map((it) => it.table)).filter((it) => it.shape.length === 2);
  const tensors: Record<string, Tensor> = scope(() => {
    const pairs = matrices.flatMap(({ name, shape: [outputs, inputs] }, i) => {
      const key = (part: string): string => `transformer.${name.replace(/weight$/, part)}.weight`;
      return [
        [key("lora_A"), gpu.randn([RANK, inputs], "bfloat16", { seed: 2 * i, std: inputs ** -0.5 })],
        [key("lora_B"), gpu.randn([outputs, RANK], "bfloat16", { seed: 2 * i + 1, std: SIZE * RANK ** -0.5 })],
      ];
    });
    return Object.fromEntries(pairs);
  });
  await saveTensors(path, tensors);
  disposeAll(tensors);
}

const folder = scratchFolder();
const written = new Set<FamilyName>();

async function measure(family: FamilyName, mode: Mode) {
  const { model, networks } = await seededImageModel(family, imageConfigs(flags.tiny), { device: gpu, ...mode });
  const { origin } = networks;
  const path = join(folder, `${family}.safetensors`);
  if (!written.has(family)) await writeLora(path, origin.blueprint);
  written.add(family);

  const { textWidth, pooledWidth, defaults } = model.rules;
  using denoiser = new Denoiser(gpu, model, networks.transformer);
  using promptEmbeds = gpu.randn([1, TEXT_TOKENS, textWidth], "bfloat16", { seed: 1 });
  using pooledEmbeds = pooledWidth ? gpu.randn([1, pooledWidth], "bfloat16", { seed: 2 }) : undefined;
  const grid = { rows: SIDE_TOKENS, columns: SIDE_TOKENS };
  const job = { promptEmbeds, pooledEmbeds, references: [], grid, steps: STEPS, guidance: defaults.guidance, seed: 4 };
  const run = async (transformer?: Transformer) => {
    const { latents, stepMilliseconds = NaN } = await denoiser.denoise(job, transformer);
    return { latents, stepMilliseconds, [Symbol.dispose]: () => latents.dispose() };
  };

  const start = performance.now();
  const loras = await readLoras([{ path }], () => loraTargets(origin.blueprint));
  using merged = await adapt(origin, loras, true);
  await gpu.synchronize();
  const merging = performance.now() - start;
  using beside = await adapt(origin, loras, false);

  // The first run brings the card to its power limit. Those without the LoRA lie on both sides of the others.
  using plain = await run();
  using before = await run();
  using ofMerged = await run(merged.transformer);
  using ofBeside = await run(beside.transformer);
  using after = await run();
  const without = (before.stepMilliseconds + after.stepMilliseconds) / 2;
  const row = {
    model: family,
    mode: showMode(mode, gpu),
    without,
    merged: ofMerged.stepMilliseconds,
    beside: ofBeside.stepMilliseconds,
    merging,
    // In percent of the latents: what the LoRA changes, and how far its two forms lie apart.
    effect: 100 * (await relativeError(ofBeside.latents, plain.latents)),
    apart: 100 * (await relativeError(ofMerged.latents, ofBeside.latents)),
  };
  if ((await relativeError(after.latents, plain.latents)) !== 0) throw new Error("the LoRA left a trace in the model");
  for (const it of networks.owned) it[Symbol.dispose]();
  return row;
}

const steps: Awaited<ReturnType<typeof measure>>[] = [];
for (const family of ["flux", "qwen"] as const) {
  for (const mode of [EIGHT_BITS, {}]) {
    if (!new RegExp(flags.only).test(`${family} ${showMode(mode, gpu)}`)) continue;
    steps.push(await measure(family, mode));
    console.error(JSON.stringify(steps.at(-1)));
    gpu.trim();
  }
}
saveReport("loras", gpu, { rank: RANK, steps });
if (!flags.tiny && !steps.every((it) => it.merged <= MOST_RATIO * it.without)) {
  console.error(`A step with a merged LoRA takes over ${MOST_RATIO} times as long as one without.`);
  process.exitCode = 1;
}
