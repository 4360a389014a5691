// The image models' tables.
import { table } from "./markdownTable.ts";
import { showPeers } from "./peerNames.ts";
import { type ImageRequest, recorded, type Timing } from "./recordings.ts";

const IMAGE_MODELS = { flux: "FLUX.1-dev", longcat: "LongCat-Edit-Turbo", qwen: "Qwen-Image 2.1" };

function showMilliseconds(milliseconds: number | undefined): string {
  return milliseconds?.toFixed(milliseconds < 100 ? 1 : 0) ?? "";
}

const diffusersOf = (name: string): string => showPeers(["diffusers"], recorded.images(name).versions);

/** The README's rows. */
export function imageHeadlines(): string[][] {
  const chosen = [
    { name: "qwen-image", model: "qwen", isFloat: true },
    { name: "images", model: "flux", isFloat: false },
  ];
  return chosen.flatMap(({ name, model, isFloat }) =>
    recorded
      .images(name)
      .denoising.filter((it) => it.peer && it.model === model && isFloat === (it.mode === "BF16"))
      .map((it) => [
        `${IMAGE_MODELS[it.model]} in ${isFloat ? "BF16" : "8 bits"}, ${it.steps} steps`,
        `${diffusersOf(name)}, compiled`,
        ...[it.milliseconds, it.peer].map((time) => `${showMilliseconds(time)} ms`),
        `${it.ratio?.toFixed(2)}`,
      ]),
  );
}

function images(): string {
  const hopper = recorded.images();
  const portable = recorded.images("images.portable");
  const qwen = recorded.images("qwen-image");
  const row = (work: string, mode: string, { milliseconds, peer, ratio }: Timing, onPortable?: number): string[] => [
    work,
    mode,
    showMilliseconds(milliseconds),
    showMilliseconds(peer),
    ratio?.toFixed(2) ?? "",
    showMilliseconds(onPortable),
  ];
  const rows = [
    ...qwen.denoising.map((it) => row(`${IMAGE_MODELS.qwen}, ${it.steps} steps`, it.mode, it)),
    row("Its VAE's decoder", "BF16", qwen.decoding),
    // Both runs take the same modes in the same order.
    ...hopper.denoising.map((it, i) =>
      row(`${IMAGE_MODELS[it.model]}, ${it.steps} steps`, it.mode, it, portable.denoising[i].milliseconds),
    ),
    row("Their VAE's decoder", "BF16", hopper.decoding, portable.decoding.milliseconds),
    row("The same at 2048 x 2048", "BF16", { milliseconds: hopper.decoding.doubled }, portable.decoding.doubled),
  ];
  const headings = ["Work", "Mode", "Warpfuse, ms", "diffusers, ms", "Times as fast", "Portable path, ms"];
  const sources = [
    `${IMAGE_MODELS.qwen} at commit ${qwen.commit}, beside ${diffusersOf("qwen-image")}`,
    `the others at ${hopper.commit}, beside ${diffusersOf("images")}`,
    `the portable path at ${portable.commit}`,
  ];
  return `${table(headings, rows)}\n\n${sources.join("; ")}.`;
}

function imageRequests(): string {
  const { commit, requests, onSmallCard } = recorded.imageRequests();
  const row = (it: ImageRequest, more = "", at = commit): string[] => [
    ...[IMAGE_MODELS[it.model] + more, it.mode],
    ...[it.milliseconds, it.encoders, it.saving].map(showMilliseconds),
    at,
  ];
  const qwen = recorded.qwenImageRequests();
  return table(
    ["Model", "Mode", "A request, ms", "Its encoders", "Saving", "Commit"],
    [
      ...requests.map((it) => row(it)),
      row(onSmallCard, ", as on a 24 GB card"),
      row(qwen.generation, ", as on a 24 GB card", qwen.commit),
      row(qwen.editing, ", an edit there", qwen.commit),
    ],
  );
}

function imageErrors(): string {
  const rows = Object.entries({ Flux: recorded.images(), "Qwen-Image": recorded.images("qwen-image") }).flatMap(
    ([model, results]) =>
      results.errors.map((it) => [model, it.mode, `${it.percent.toFixed(2)}%`, it.pixels.toFixed(2)]),
  );
  return table(["Model", "Mode", "Latents", "Pixels"], rows);
}

function loras(): string {
  const results = recorded.loras();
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
