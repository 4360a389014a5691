// What the programs in tools/gpu recorded, as the tables read it.
import { existsSync, readdirSync } from "node:fs";
import type { ServingResults } from "../gpu/servingWorkloads.ts";
import type { ResultRow, Results } from "../results.ts";
import { readJson } from "../shell.ts";

/** A package's kernels, with one entry for each card. */
export function resultsOf(name: string, isPortable = false): Results[] {
  const path = `packages/${name}/bench/${isPortable ? "portable.json" : "results"}`;
  if (!existsSync(path)) return [];
  return (isPortable ? [path] : readdirSync(path).map((file) => `${path}/${file}`)).map(readJson<Results>);
}

export function rowsOn(card: string, name: string, isPortable = false): readonly ResultRow[] {
  return resultsOf(name, isPortable).find((it) => it.card.includes(card))?.rows ?? [];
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

export type Spread = { readonly median: number; readonly p99: number };

interface ModelResults extends Recording {
  readonly tokenMilliseconds: { readonly sampled: number };
  readonly firstTokenMilliseconds: Readonly<Record<string, number>>;
  readonly layerCalls: Readonly<Record<string, readonly { call: string; microseconds: number }[]>>;
}

interface EngineResults extends Recording {
  readonly steps: Readonly<Record<string, { readonly milliseconds: number; readonly tokens: number }>>;
}

interface ServerResults extends Recording {
  readonly rows: readonly (Record<"requests" | "tokensPerSecond" | "tokensPerStep" | "gpuBusy", number> &
    Record<"firstToken" | "betweenTokens", Spread>)[];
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
  readonly rows: readonly AccuracyRow[];
}

interface ImageResults extends Recording {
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

type QwenRequestResults = Recording & Record<"generation" | "editing", ImageRequest>;

const ifRecorded = <Results>(path: string): Results | undefined => (existsSync(path) ? readJson(path) : undefined);

export const recorded = {
  vision: (): VisionResults | undefined => ifRecorded("packages/llm/bench/vision.json"),
  model: (name: string): ModelResults => readJson(`packages/llm/bench/llm-${name}.json`),
  engine: (name: string): EngineResults => readJson(`packages/llm/bench/${name}.json`),
  server: (name = "server"): ServerResults => readJson(`packages/llm/bench/${name}.json`),
  hasOfLlm: (name: string): boolean => existsSync(`packages/llm/bench/${name}.json`),
  serving(name: string, side: "warpfuse" | "vllm"): ServingResults | undefined {
    const path = `packages/llm/bench/${name}.${side}.json`;
    return existsSync(path) ? readJson(path) : undefined;
  },
  schemas: (): SchemaResults => readJson("packages/llm/bench/serverSchemas.json"),
  accuracy: (): AccuracyResults => readJson("packages/llm/bench/accuracy.json"),
  images: (name = "images"): ImageResults => readJson(`packages/diffusion/bench/${name}.json`),
  qwenImage: (): ImageResults | undefined => ifRecorded("packages/diffusion/bench/qwen-image.json"),
  qwenImageRequests: (): QwenRequestResults | undefined =>
    ifRecorded("packages/diffusion/bench/qwen-image-requests.json"),
  loras: (): LoraResults | undefined => ifRecorded("packages/diffusion/bench/loras.json"),
  imageRequests: (): RequestResults => readJson("packages/diffusion/bench/image-requests.json"),
};
