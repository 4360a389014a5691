// Times whole requests, from the call with a prompt to the saved PNG, and runs 8-bit Flux in a 24 GB card's memory.
// With `--qwen` it runs Qwen-Image alone, in that memory, for a report of its own.
// Usage: measureImageRequests.ts [--tiny] [--qwen]
import assert from "node:assert/strict";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { device, type Tensor } from "../../packages/core/dist/index.js";
import { median } from "../../packages/core/dist/kit.js";
import type { PromptEncoder } from "../../packages/diffusion/dist/encoders/PromptEncoder.js";
import type { ImageRequest } from "../../packages/diffusion/dist/index.js";
import { Pipeline } from "../../packages/diffusion/dist/pipeline/Pipeline.js";
import { saveReport } from "./saveReport.ts";
import { scratchFolder } from "./scratchFolder.ts";
import { seededEncoderFiles } from "./seededEncoders.ts";
import {
  EIGHT_BITS,
  type FamilyName,
  imageConfigs,
  type Mode,
  seededImageModel,
  showMode,
} from "./seededImageModels.ts";

const flag = { type: "boolean", default: false } as const;
const { tiny, qwen } = parseArgs({ options: { tiny: flag, qwen: flag } }).values;
const gpu = device(tiny ? undefined : "cuda");
const configs = imageConfigs(tiny);
const folder = scratchFolder();

/** Such a card has 24 GiB, of which its driver and this process's kernels take up to one. */
const SMALL_CARD_BYTES = 23 * 2 ** 30;

/** With the time of the last call of its encoders, to the end of their work on the device. */
async function seededPipeline(family: FamilyName, mode: Mode): Promise<{ pipeline: Pipeline; encoders: number }> {
  const { model, networks } = await seededImageModel(family, configs, { device: gpu, ...mode });
  const encoder = await model.openEncoder(seededEncoderFiles(family, tiny));
  const timed: PromptEncoder = async (job) => {
    const start = performance.now();
    const embeddings = await encoder(job);
    await gpu.synchronize();
    seeded.encoders = performance.now() - start;
    return embeddings;
  };
  const parts = { device: gpu, model, networks, metadata: { model: family }, openEncoder: async () => timed };
  const seeded = { pipeline: Reflect.construct(Pipeline, [parts]) as Pipeline, encoders: 0 };
  return seeded;
}

/** The median of `count` requests, after a first one that loads the encoders and captures the graph. */
async function time(family: FamilyName, mode: Mode, request: ImageRequest, count: number): Promise<object> {
  const seeded = await seededPipeline(family, mode);
  using pipeline = seeded.pipeline;
  const runs: Record<"milliseconds" | "encoders" | "saving", number>[] = [];
  for (let seed = 0; seed <= count; seed++) {
    const start = performance.now();
    const picture = await pipeline.generate({
      ...request,
      // A first request of Qwen-Image captures nothing, so one step of it loads all that is needed.
      ...(qwen && seed === 0 && { steps: 1 }),
      ...(tiny && { maxTextTokens: 40, steps: 1 }),
      prompt: `Give the dog scarf number ${seed}`,
      seed,
    });
    const generated = performance.now();
    await picture.save(join(folder, `${family}.png`));
    runs.push({
      milliseconds: performance.now() - start,
      encoders: seeded.encoders,
      saving: performance.now() - generated,
    });
    assert(picture.latents.every(Number.isFinite) && new Set(picture.pixels).size > 100, "the picture is empty");
  }
  const medians = (["milliseconds", "encoders", "saving"] as const).map((it) => [
    it,
    median(runs.slice(1).map((run) => run[it])),
  ]);
  const row = {
    model: family,
    mode: showMode(mode, gpu),
    ...Object.fromEntries(medians),
  };
  console.error(row);
  return row;
}

const width = tiny ? 48 : 1264;
const height = tiny ? 32 : 848;
const side = tiny ? 32 : 1024;
const edit = { image: join(folder, "flux.png"), width, height };
const square = { width: side, height: side };

function leaveSmallCard(): Tensor {
  gpu.trim();
  return gpu.empty([tiny ? 0 : gpu.memory().freeBytes - SMALL_CARD_BYTES], "uint8");
}

if (qwen) {
  using _filler = leaveSmallCard();
  const generation = await time("qwen", EIGHT_BITS, square, 1);
  const editing = await time("qwen", EIGHT_BITS, { ...square, image: join(folder, "qwen.png") }, 1);
  saveReport("qwen-image-requests", gpu, { generation, editing });
} else {
  const requests = [
    await time("flux", EIGHT_BITS, square, 1),
    await time("longcat", {}, edit, 3),
    await time("longcat", EIGHT_BITS, edit, 3),
  ];
  using _filler = leaveSmallCard();
  const onSmallCard = await time("flux", EIGHT_BITS, square, 1);
  saveReport("image-requests", gpu, { requests, onSmallCard });
}
