// The README's figures: whole models in a table, and the kernels as the chart's bars.
import { geometricMean, type ResultRow } from "../results.ts";
import type { Bar } from "./chart.ts";
import { IMAGE_MODELS, showMilliseconds } from "./imageTables.ts";
import { table } from "./markdownTable.ts";
import { recorded, rowsOn, type Timing } from "./recordings.ts";
import { servingHeadlines } from "./servingTables.ts";

export function headlines(): string {
  const { denoising, decoding } = recorded.images();
  const imageRow = (work: string, { milliseconds, ratio }: Timing): string[] => [
    ...[work, `${showMilliseconds(milliseconds)} ms`],
    `${ratio?.toFixed(2)}× as fast as compiled diffusers`,
  ];
  const served = recorded.server().rows.filter((_, i, all) => i === 0 || i === all.length - 1);
  const alone = served.map(({ requests, tokensPerSecond }) => [
    `Qwen3.5-27B in FP8 with drafts, ${requests} at once`,
    ...[`${tokensPerSecond.toFixed(0)} tokens a second`, "No other engine was timed"],
  ]);
  const compared = servingHeadlines();
  return table(
    ["Work", "Warpfuse", "Beside the strongest peer timed"],
    [
      ...(compared.length > 0 ? compared : alone),
      ...[...(recorded.qwenImage()?.denoising ?? []), ...denoising]
        .filter((it) => it.peer)
        .map((it) =>
          imageRow(`${IMAGE_MODELS[it.model]}, ${it.steps} steps, ${it.mode === "BF16" ? it.mode : "8 bits"}`, it),
        ),
      imageRow("The VAE's decoder", decoding),
    ],
  );
}

/** Tensor-core work counts under sustained load alone, and memory-bound work against the floor. */
const BARS: readonly (readonly [label: string, packageName: string, groups: RegExp])[] = [
  ["geluCat", "gelu-cat", /^gelu-cat$/],
  ["gdnVerify", "gdn-verify", /^verify/],
  ["gdnVerifyDeferred", "gdn-verify", /^deferred/],
  ["swigluMxfp8, both directions", "swiglu-mxfp8", /large/],
  ["pagedAttention, decoding", "paged-attention", /^decode/],
  ["pagedAttention, prompts", "paged-attention", /^prefill/],
  ["floatGemm, block FP8, decoding", "float-gemm", /^block FP8, few/],
  ["floatGemm, block FP8, prompts", "float-gemm", /^block FP8, many/],
  ["floatGemm, BF16", "float-gemm", /^BF16, many/],
  ["int8Gemm", "int8-gemm-bias", /^sustained/],
  ["w4a16Gemm, a batch", "w4a16-gemm", /a batch$/],
  ["w4a16Gemm, prompts", "w4a16-gemm", /prefill$/],
  ["moeExperts, decoding", "moe", /decoding$/],
  ["moeExperts, prompts", "moe", /prefill$/],
  ["sdpa in BF16", "sdpa-d192", /^sustained BF16/],
  ["sdpa in FP8", "sdpa-d192", /^sustained FP8/],
];

/** The strongest of the peers that were timed at all of the rows' shapes. */
function barOf(subject: string, all: readonly ResultRow[], groups: RegExp): Bar {
  const rows = all.filter(({ group }) => groups.test(group));
  const [[peer, ratio]] = Object.keys(rows[0].peers)
    .filter((name) => rows.every(({ peers }) => name in peers))
    .map((name) => [name, geometricMean(rows.map((row) => row.peers[name] / row.microseconds))] as const)
    .sort((a, b) => a[1] - b[1]);
  return { label: `${subject} vs ${peer === "floor" ? "memory floor" : peer}`, ratio, isFloor: peer === "floor" };
}

export function bars(): Bar[] {
  return BARS.map(([label, name, groups]) => barOf(label, rowsOn("H100", name), groups));
}
