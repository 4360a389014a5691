// What the programs in tools/ recorded, as the tables read it.
import { existsSync, readdirSync } from "node:fs";
import type { ServingResults } from "../gpu/servingWorkloads.ts";
import type { Results } from "../results.ts";
import { readJson } from "../shell.ts";
import type { Versions } from "./peerNames.ts";

/** A package's kernels, with one entry for each card. The first is the H100, which the docs' text describes. */
export function resultsOf(name: string, isPortable = false): Results[] {
  const path = `packages/${name}/bench/${isPortable ? "portable.json" : "results"}`;
  if (!existsSync(path)) return [];
  if (isPortable) return [readJson(path)];
  return [...new Set(["H100.json", ...readdirSync(path)])].map((file) => readJson(`${path}/${file}`));
}

interface Recording {
  readonly commit: string;
}

export interface Timing {
  readonly milliseconds: number;
  readonly peer?: number;
  readonly ratio?: number;
}

interface ImageRun extends Timing {
  readonly model: "flux" | "longcat" | "qwen";
  readonly mode: string;
}

export type ImageRequest = ImageRun & Record<"encoders" | "saving", number>;

interface ModelResults extends Recording {
  readonly tokenMilliseconds: { readonly sampled: number };
  readonly firstTokenMilliseconds: Readonly<Record<string, number>>;
  readonly layerCalls: Readonly<Record<string, readonly { call: string; microseconds: number }[]>>;
}

interface SoakResults extends Recording {
  readonly device: string;
  readonly seconds: number;
  readonly layers: number;
  readonly totals: Readonly<Record<"replies" | "aborts" | "values", number>>;
  readonly mebibytes: Readonly<Record<"heap" | "resident" | "gpu", readonly number[]>>;
  readonly left: number;
}

interface SchemaResults extends Recording {
  readonly runs: readonly {
    readonly schema: boolean;
    readonly rows: readonly Record<"stepsPerSecond" | "tokensPerStep", number>[];
  }[];
}

export interface AccuracyRow extends Recording {
  readonly run: string;
  readonly against: string;
  /** The logits' relative error. */
  readonly percent: number;
  /** The mean KL divergence of a token's distribution. */
  readonly millinats: number;
  /** How many positions have the same likeliest token. */
  readonly sameTop: number;
  readonly tokens: number;
}

interface AccuracyResults {
  readonly device: string;
  readonly rows: readonly AccuracyRow[];
}

interface ImageResults extends Recording {
  readonly versions?: Versions;
  readonly denoising: readonly (ImageRun & { readonly steps: number })[];
  readonly decoding: Timing & { readonly doubled: number };
  readonly errors: readonly { readonly mode: string; readonly percent: number; readonly pixels: number }[];
}

interface LoraResults extends Recording {
  readonly steps: readonly (Pick<ImageRun, "model" | "mode"> &
    Record<"without" | "merged" | "beside" | "merging", number>)[];
}

interface RequestResults extends Recording {
  readonly requests: readonly ImageRequest[];
  readonly onSmallCard: ImageRequest;
}

interface VisionResults extends Recording {
  readonly quantize: string;
  readonly side: number;
  readonly promptTokens: number;
  readonly firstTokenMs: Readonly<Record<"text" | "jpeg" | "png" | "laterTurn", number>>;
  readonly towerMs: number;
  readonly errors: Readonly<Record<string, Record<"ours" | "transformersInBf16", number>>>;
}

export interface HostRecording extends Recording {
  readonly device: string;
  readonly node: string;
  readonly weights: string;
}

/** Tokens a second, by the wall clock and by CPU time. */
export type Rates = Readonly<Record<"wall" | "cpu", number>>;

export interface CpuRow {
  readonly promptTokens: number;
  readonly prefill: Rates;
  readonly decoding: Rates;
}

interface CpuResults extends HostRecording {
  readonly quantize?: string;
  readonly rows: readonly CpuRow[];
}

/** In milliseconds. */
export interface GrammarResults extends HostRecording {
  readonly tokens: number;
  readonly compiling: Record<string, number>;
  readonly steps: Record<string, Record<"warm" | "early" | "worst", number>>;
}

type QwenRequestResults = Recording & Record<"generation" | "editing", ImageRequest>;

const ifRecorded = <Results>(path: string): Results | undefined => (existsSync(path) ? readJson(path) : undefined);

export const recorded = {
  cpu: (): CpuResults => readJson("packages/llm/bench/cpu.json"),
  grammar: (): GrammarResults => readJson("packages/grammar/bench/grammar.json"),
  vision: (): VisionResults => readJson("packages/llm/bench/vision.json"),
  model: (name: string): ModelResults | undefined => ifRecorded(`packages/llm/bench/llm-${name}.json`),
  serving: (name: string, side: "warpfuse" | "vllm"): ServingResults | undefined =>
    ifRecorded(`packages/llm/bench/${name}.${side}.json`),
  soak: (): SoakResults => readJson("packages/llm/bench/soak.json"),
  schemas: (): SchemaResults => readJson("packages/llm/bench/serverSchemas.json"),
  accuracy: (): AccuracyResults => readJson("packages/llm/bench/accuracy.json"),
  portableAccuracy: (): AccuracyResults => readJson("packages/llm/bench/accuracy.portable.json"),
  layerCalls: (): ModelResults => readJson("packages/llm/bench/llm-fp8.json"),
  images: (name = "images"): ImageResults => readJson(`packages/diffusion/bench/${name}.json`),
  qwenImageRequests: (): QwenRequestResults => readJson("packages/diffusion/bench/qwen-image-requests.json"),
  loras: (): LoraResults => readJson("packages/diffusion/bench/loras.json"),
  imageRequests: (): RequestResults => readJson("packages/diffusion/bench/image-requests.json"),
};
