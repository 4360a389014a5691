import { cpu } from "@warpfuse/testing";
import { loadPipeline } from "../dist/index.js";

export async function pictureOf({ folder, request }, options) {
  using pipeline = await loadPipeline(folder, options);
  return await pipeline.generate(request);
}

export const tensorOf = ({ latents }) => cpu.tensor(latents, [1, latents.length / 64, 64], "float32");
