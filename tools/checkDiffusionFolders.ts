// Compares folders from tools/oracle/make_diffusion.py with the latents and the picture that diffusers left in them.
// Usage: checkDiffusionFolders.ts [--device NAME] FOLDER...
import { existsSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { loadTensors, type Tensor } from "../packages/core/dist/index.js";
import { relativeError } from "../packages/core/dist/kit.js";
import { loadPipeline } from "../packages/diffusion/dist/index.js";

const { values: flags, positionals } = parseArgs({ allowPositionals: true, options: { device: { type: "string" } } });

for (const folder of positionals) {
  const { tensors, metadata } = await loadTensors(join(folder, "expected.safetensors"), { device: "cpu" });
  const { noise, promptEmbeds, latents, image } = tensors as Record<string, Tensor<"float32">>;
  const [height, width] = image.shape;
  const [steps] = latents.shape;
  const source = join(folder, "source.png");
  using pipeline = await loadPipeline(folder, flags);
  const editing = existsSync(source) && { image: source };
  const request = JSON.parse(metadata.request);
  const picture = await pipeline.generate({
    noise,
    width,
    height,
    steps,
    ...editing,
    ...request,
    ...(!request.prompt && { promptEmbeds }),
  });
  const error = await relativeError(
    noise.device.tensor(picture.latents, noise.shape, "float32"),
    latents.select(0, steps - 1),
  );
  const want = await image.toArray();
  const distance = picture.pixels.reduce((sum, it, i) => sum + Math.abs(it - 255 * want[i]), 0) / want.length;
  const isClose = error < 0.02 && distance < 2;
  console.log(
    `${folder}: latents ${(100 * error).toFixed(2)}%, pixels ${distance.toFixed(2)} of 255${isClose ? "" : ": FAILED"}`,
  );
  if (!isClose) process.exitCode = 1;
}
