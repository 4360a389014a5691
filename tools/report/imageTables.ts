// The image models' tables.
import { table } from "./markdownTable.ts";
import { type ImageRequest, recorded, type Timing } from "./recordings.ts";

export const IMAGE_MODELS = { flux: "FLUX.1-dev", longcat: "LongCat-Edit-Turbo", qwen: "Qwen-Image 2.1" };

export function showMilliseconds(milliseconds: number | undefined): string {
  return milliseconds?.toFixed(milliseconds < 100 ? 1 : 0) ?? "";
}

function images(): string {
  const [hopper, portable] = [recorded.images(), recorded.images("images.portable")];
  const row = (work: string, mode: string, { milliseconds, peer, ratio }: Timing, onPortable?: number): string[] => [
    ...[work, mode, showMilliseconds(milliseconds), showMilliseconds(peer)],
    ...[ratio?.toFixed(2) ?? "", showMilliseconds(onPortable)],
  ];
  // Both runs take the same modes in the same order.
  const denoising = hopper.denoising.map((it, i) =>
    row(`${IMAGE_MODELS[it.model]}, ${it.steps} steps`, it.mode, it, portable.denoising[i].milliseconds),
  );
  const rows = [
    ...denoising,
    row("The VAE's decoder", "BF16", hopper.decoding, portable.decoding.milliseconds),
    row("The same at 2048 x 2048", "BF16", { milliseconds: hopper.decoding.doubled }, portable.decoding.doubled),
  ];
  const qwen = recorded.qwenImage();
  if (qwen) {
    rows.push(...qwen.denoising.map((it) => row(`${IMAGE_MODELS.qwen}, ${it.steps} steps`, it.mode, it)));
    rows.push(row("Its VAE's decoder", "BF16", qwen.decoding));
  }
  const ofQwen = qwen ? `; ${IMAGE_MODELS.qwen} at ${qwen.commit}` : "";
  const headings = ["Work", "Mode", "Warpfuse, ms", "diffusers, ms", "Ratio", "Portable path, ms"];
  return `${table(headings, rows)}\n\nCommit ${hopper.commit}; the portable path at ${portable.commit}${ofQwen}.`;
}

function imageRequests(): string {
  const { commit, requests, onSmallCard } = recorded.imageRequests();
  const row = (it: ImageRequest, more = "", at = commit): string[] => [
    ...[IMAGE_MODELS[it.model] + more, it.mode],
    ...[it.milliseconds, it.encoders, it.saving].map(showMilliseconds),
    at,
  ];
  const qwen = recorded.qwenImageRequests();
  const ofQwen = qwen
    ? [row(qwen.generation, ", as on a 24 GB card", qwen.commit), row(qwen.editing, ", an edit there", qwen.commit)]
    : [];
  return table(
    ["Model", "Mode", "A request, ms", "Its encoders", "Saving", "Commit"],
    [...requests.map((it) => row(it)), row(onSmallCard, ", as on a 24 GB card"), ...ofQwen],
  );
}

function imageErrors(): string {
  const rows = Object.entries({ Flux: recorded.images(), "Qwen-Image": recorded.qwenImage() }).flatMap(
    ([model, results]) =>
      results?.errors.map((it) => [model, it.mode, `${it.percent.toFixed(2)}%`, it.pixels.toFixed(2)]) ?? [],
  );
  return table(["Model", "Mode", "Latents", "Pixels"], rows);
}

function loras(): string {
  const results = recorded.loras();
  if (!results) return "Not recorded yet.";
  const rows = results.steps.map(({ model, mode, without, merged, beside, merging }) => [
    ...[IMAGE_MODELS[model], mode, showMilliseconds(without)],
    ...[merged, beside].map((it) => (it / without).toFixed(2)),
    showMilliseconds(merging),
  ]);
  const headings = ["Model", "Mode", "A step without, ms", "Merged, ratio", "Beside, ratio", "Reading and merging, ms"];
  return `${table(headings, rows)}\n\nCommit ${results.commit}.`;
}

export function imageTables(): Record<string, string> {
  return { images: images(), imageRequests: imageRequests(), imageErrors: imageErrors(), loras: loras() };
}
