// The tables of the image models and their attention, from what the programs in tools/gpu recorded.
import { table } from "./markdownTable.ts";
import { readJson } from "./shell.ts";

interface Timing {
  readonly milliseconds: number;
  readonly peer?: number;
  readonly ratio?: number;
}

interface Run extends Timing {
  readonly model: "flux" | "longcat";
  readonly mode: string;
}

interface ImageResults {
  readonly commit: string;
  readonly denoising: readonly (Run & { readonly steps: number })[];
  readonly decoding: Timing & { readonly doubled: number };
  readonly errors: readonly { readonly mode: string; readonly percent: number; readonly pixels: number }[];
}

type Request = Run & Record<"encoders" | "saving", number>;

interface RequestResults {
  readonly commit: string;
  readonly requests: readonly Request[];
  readonly onSmallCard: Request;
}

interface JointResults {
  readonly commit: string;
  readonly microseconds: Record<"float" | "fp8", number>;
  readonly errors: Record<string, Record<"own" | "plain", number>>;
}

const MODELS = { flux: "FLUX.1-dev", longcat: "LongCat-Edit-Turbo" };
const shown = (milliseconds: number | undefined): string => milliseconds?.toFixed(milliseconds < 100 ? 1 : 0) ?? "";

export function imageTables(): Record<string, string> {
  const { commit, denoising, decoding, errors } = readJson<ImageResults>("packages/diffusion/bench/images.json");
  const whole = readJson<RequestResults>("packages/diffusion/bench/image-requests.json");
  const times = ({ milliseconds, peer, ratio }: Timing): string[] => [
    shown(milliseconds),
    shown(peer),
    ratio?.toFixed(3) ?? "",
    commit,
  ];
  const request = (it: Request, more = ""): string[] => [
    MODELS[it.model] + more,
    it.mode,
    ...[it.milliseconds, it.encoders, it.saving].map(shown),
    whole.commit,
  ];
  const joint = readJson<JointResults>("packages/sdpa-d192/bench/joint-attention.json");
  const jointErrors = Object.entries(joint.errors).map(([data, { own, plain }]) => [
    data,
    `${own.toFixed(1)}%`,
    `${plain.toFixed(1)}%`,
  ]);
  return {
    joint: [
      `At commit ${joint.commit}: ${shown(joint.microseconds.float)} µs in BF16, and ${shown(joint.microseconds.fp8)} in 8 bits.`,
      table(["Queries and keys, before their norm", "Error in 8 bits", "Of a plain cast to FP8"], jointErrors),
    ].join("\n\n"),
    images: table(
      ["Work", "Mode", "Warpfuse, ms", "diffusers, ms", "Ratio", "Commit"],
      [
        ...denoising.map((it) => [`${MODELS[it.model]}, ${it.steps} steps`, it.mode, ...times(it)]),
        ["The VAE's decoder", "BF16", ...times(decoding)],
        ["The same at 2048 x 2048", "BF16", ...times({ milliseconds: decoding.doubled })],
      ],
    ),
    imageErrors: table(
      ["Mode", "Latents", "Pixels"],
      errors.map(({ mode, percent, pixels }) => [mode, `${percent.toFixed(2)}%`, pixels.toFixed(2)]),
    ),
    imageRequests: table(
      ["Model", "Mode", "A request, ms", "Its encoders", "Saving", "Commit"],
      [...whole.requests.map((it) => request(it)), request(whole.onSmallCard, ", as on a 24 GB card")],
    ),
  };
}
