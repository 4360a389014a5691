import { extname } from "node:path";
import { expectWritableFile, isAmongFiles } from "@warpfuse/core/kit";
import type { ImageRequest, LoraChoice } from "@warpfuse/diffusion";
import { expectInstalled, UsageError } from "../installedKernels.ts";
import { loadProgress } from "../loadProgress.ts";
import { openPipeline, type PipelineFlags } from "../openPipeline.ts";
import { printable, progress } from "../output.ts";

type RequestFlag = "width" | "height" | "steps" | "guidance" | "seed" | "negativePrompt" | "strength" | "repaint";

type ImageFlags = Pick<ImageRequest, RequestFlag> &
  PipelineFlags & {
    readonly output: string;
    readonly image?: ImageRequest["image"];
    readonly mask?: string;
    readonly lora?: readonly LoraChoice[];
    readonly count?: number;
    readonly metadata: boolean;
  };

const seconds = (milliseconds: number): string => `${(milliseconds / 1000).toFixed(2)} s`;

/** Several pictures are numbered from 1, before the ending. */
function pathsOf(output: string, count: number): string[] {
  if (count === 1) return [output];
  const ending = extname(output);
  const numberOf = (i: number): string => `${i + 1}`.padStart(`${count}`.length, "0");
  return Array.from({ length: count }, (_, i) => `${output.slice(0, -ending.length)}-${numberOf(i)}${ending}`);
}

/** So that a slip shows before the long load. */
async function checkFiles(outputs: readonly string[], { image, mask }: ImageFlags): Promise<void> {
  for (const output of outputs) {
    await expectWritableFile(output);
    for (const [name, paths] of Object.entries({ image, mask })) {
      if (await isAmongFiles(output, [paths ?? []].flat() as string[]))
        throw new UsageError(`the output would replace the ${name}`);
    }
  }
}

export async function image(name: string, prompt: string, flags: ImageFlags): Promise<void> {
  const { output, count = 1, metadata, lora: loras, ...others } = flags;
  const { device, quantize, attention, transformer, mergeLoras, ...settings } = others;
  const request = { ...settings, prompt, loras };
  if (prompt === "") throw new UsageError("the text is empty");
  expectInstalled("pictures", "diffusion");
  const paths = pathsOf(output, count);
  await checkFiles(paths, flags);
  const { pictureFormatOf } = await import("@warpfuse/diffusion");
  pictureFormatOf(output);

  const start = performance.now();
  // The encoders are downloaded and loaded with the first picture, so loading ends with the last news of it.
  let loadedAt = start;
  const showLoading = loadProgress();
  using pipeline = await openPipeline(name, flags, {
    firstRequest: request,
    onProgress(state) {
      loadedAt = performance.now();
      showLoading(state);
    },
  });
  using status = progress("Encoding the text");
  let saved = 0;
  const onStep: ImageRequest["onStep"] = ({ done, total }) => {
    const text = `${count > 1 ? `Picture ${saved + 1} of ${count}, step` : "Step"} ${done} of ${total}`;
    if (process.stderr.isTTY) progress(text);
    else console.error(text);
  };
  let stepMilliseconds: number | undefined;
  for await (const picture of pipeline.generateMany({ ...request, onStep }, count)) {
    const path = paths[saved++];
    await picture.save(path, { metadata });
    status[Symbol.dispose]();
    console.log(`${printable(path)}: ${picture.width} x ${picture.height}, seed ${picture.seed}`);
    stepMilliseconds = picture.stepMilliseconds;
  }
  const each = stepMilliseconds === undefined ? "" : `, ${stepMilliseconds.toFixed(0)} ms a step`;
  console.log(`Loaded in ${seconds(loadedAt - start)}; made in ${seconds(performance.now() - loadedAt)}${each}`);
}
