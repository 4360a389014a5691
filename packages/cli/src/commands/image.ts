import { expectWritableFile, isAmongFiles } from "@warpfuse/core/kit";
import type { ImageRequest, LoadPipelineOptions } from "@warpfuse/diffusion";
import { expectInstalled, UsageError } from "../installedKernels.ts";
import { loadProgress } from "../loadProgress.ts";
import { printable, progress } from "../output.ts";

type ImageFlags = Pick<ImageRequest, "width" | "height" | "steps" | "guidance" | "seed" | "negativePrompt"> &
  Pick<LoadPipelineOptions, "device" | "quantize" | "attention" | "transformer"> & {
    readonly output: string;
    readonly image?: string;
  };

const seconds = (milliseconds: number): string => `${(milliseconds / 1000).toFixed(2)} s`;

/** So that a slip shows before the long load. */
async function checkFiles({ output, image }: ImageFlags): Promise<void> {
  await expectWritableFile(output);
  if (image !== undefined && (await isAmongFiles(output, [image])))
    throw new UsageError("the output would replace the image");
}

export async function image(name: string, prompt: string, flags: ImageFlags): Promise<void> {
  const { output, device, quantize, attention, transformer, ...request } = flags;
  if (prompt === "") throw new UsageError("the text is empty");
  expectInstalled("pictures", "diffusion");
  const { loadPipeline, pictureFormatOf } = await import("@warpfuse/diffusion");
  pictureFormatOf(output);
  await checkFiles(flags);

  const start = performance.now();
  // The encoders are downloaded and loaded within `generate`, so loading ends with the last news of it.
  let loadedAt = start;
  const showLoading = loadProgress();
  using status = progress(`Opening ${name}`);
  using pipeline = await loadPipeline(name, {
    device,
    quantize,
    attention,
    transformer,
    firstRequest: { ...request, prompt },
    onProgress(state) {
      loadedAt = performance.now();
      showLoading(state);
    },
  });
  const picture = await pipeline.generate({
    ...request,
    prompt,
    onStep({ done, total }) {
      if (process.stderr.isTTY) progress(`Step ${done} of ${total}`);
      else console.error(`Step ${done} of ${total}`);
    },
  });
  await picture.save(output);
  status[Symbol.dispose]();

  const { stepMilliseconds } = picture;
  const each = stepMilliseconds === undefined ? "" : `, ${stepMilliseconds.toFixed(0)} ms a step`;
  console.log(`${printable(output)}: ${picture.width} x ${picture.height}, seed ${picture.seed}`);
  console.log(`Loaded in ${seconds(loadedAt - start)}; made in ${seconds(performance.now() - loadedAt)}${each}`);
}
