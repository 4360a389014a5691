// Writes the figures in the docs from the recorded results, between <!-- NAME --> and <!-- /NAME -->.
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import type { Problem, TargetGroup } from "../packages/core/dist/kit.js";
import { type Bar, chart } from "./chart.ts";
import { imageTables } from "./imageTables.ts";
import { table } from "./markdownTable.ts";
import { modelTables } from "./modelTables.ts";
import { portableModels } from "./portableModels.ts";
import { geometricMean, groupsOf, judge, type ResultRow, type Results, ratioOf } from "./results.ts";
import { packageNames, readJson } from "./shell.ts";

const PAGES = [
  "docs/benchmarks.md",
  "docs/language-models.md",
  "packages/sdpa-d192/README.md",
  "packages/diffusion/README.md",
];
const CHART = "docs/speed.svg";

/** One entry for each card. */
function resultsOf(name: string): Results[] {
  const folder = `packages/${name}/bench/results`;
  return existsSync(folder) ? readdirSync(folder).map((file) => readJson<Results>(`${folder}/${file}`)) : [];
}

function showTime(microseconds: number | undefined): string {
  return microseconds?.toFixed(microseconds < 10 ? 2 : microseconds < 1000 ? 1 : 0) ?? "";
}

function showShape(shape: Problem): string {
  return Object.entries(shape)
    .map(([name, value]) => (value === true ? name : `${name} ${value}`))
    .join(", ");
}

function showAgainst({ against }: TargetGroup): string {
  return { floor: "the memory floor", fastest: "the fastest peer" }[against] ?? against;
}

function groupSection(name: string, rows: readonly ResultRow[], group: TargetGroup | undefined): string {
  const peers = [...new Set(rows.flatMap((row) => Object.keys(row.peers)))];
  const cells = rows.map((row) => [
    showShape({ ...row.shape, ...row.notes }),
    ...[row.microseconds, ...peers.map((peer) => row.peers[peer])].map(showTime),
    ...(group ? [ratioOf(row, group).toFixed(3)] : []),
  ]);
  return `**${name}** (\`${rows[0].op}\`${rows[0].commit ? `, commit ${rows[0].commit}` : ""})\n\n${table(["Shape", "Warpfuse", ...peers, ...(group ? ["Ratio"] : [])], cells)}`;
}

function packageSection(name: string, { card, date, versions, commit, rows }: Results): string {
  const conditions = Object.entries(versions).map((entry) => entry.join(" "));
  const sections = [...new Set(rows.map((row) => row.group))].map((title) => {
    const group = groupsOf(name).find((it) => it.name === title);
    return groupSection(
      title,
      rows.filter((row) => row.group === title),
      group,
    );
  });
  return [`### ${name} on ${card}`, `${date}; ${conditions.join(", ")}; commit ${commit}.`, ...sections].join("\n\n");
}

/** The portable programs, beside the peers that use the same instructions. */
function portable(): string {
  return packageNames()
    .flatMap((name) =>
      groupsOf(name, true).map((group) => {
        const { card, commit, rows } = readJson<Results>(`packages/${name}/bench/portable.json`);
        return groupSection(`${group.name}, on ${card} at commit ${commit}`, rows, group);
      }),
    )
    .join("\n\n");
}

function summary(): string {
  const cards = [...new Set(packageNames().flatMap((name) => resultsOf(name).map(({ card }) => card)))];
  const rows = packageNames().flatMap((name) =>
    groupsOf(name).map((group) => {
      const ratios = cards.map((card) => {
        const results = resultsOf(name).find((it) => it.card === card);
        return results?.rows.some((it) => it.group === group.name) ? judge(group, results.rows).ratio.toFixed(3) : "";
      });
      return [name, group.name, showAgainst(group), group.sustained ? "sustained" : "bursts", ...ratios];
    }),
  );
  return table(["Package", "Group", "Against", "Load", ...cards], rows);
}

function onH100(name: string): readonly ResultRow[] {
  return resultsOf(name).find(({ card }) => card.includes("H100"))?.rows ?? [];
}

/** Tensor-core work counts under sustained load alone, and memory-bound work against the floor. */
const HEADLINES: readonly (readonly [label: string, packageName: string, groups: RegExp])[] = [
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
  ["sdpa", "sdpa-d192", /^sustained BF16/],
  ["Flux block, BF16 on cuBLAS", "layers", /^Flux.*BF16/],
  ["Flux block, INT8", "layers", /^Flux.*INT8/],
];

/** FlashAttention 3 is the strongest peer of `sdpa`, but is not in PyTorch, so it has a run of its own. */
function besideFlashAttention(): readonly ResultRow[] {
  return readJson<Pick<Results, "rows">>("packages/sdpa-d192/bench/flash-attention-3.json").rows;
}

/** The strongest of the peers that were timed at all of the rows' shapes. */
function barOf(subject: string, rows: readonly ResultRow[]): Bar {
  const [[peer, ratio]] = Object.keys(rows[0].peers)
    .filter((name) => rows.every(({ peers }) => name in peers))
    .map((name) => [name, geometricMean(rows.map((row) => row.peers[name] / row.microseconds))] as const)
    .sort((a, b) => a[1] - b[1]);
  return { label: `${subject} vs ${peer === "floor" ? "memory floor" : peer}`, ratio, isFloor: peer === "floor" };
}

function bars(): Bar[] {
  const flashBars = ["BF16", "FP8"].map((format) =>
    barOf(
      `sdpa in ${format}`,
      besideFlashAttention().filter(({ group }) => group === format),
    ),
  );
  return HEADLINES.flatMap(([label, name, groups]) => [
    barOf(
      label,
      onH100(name).filter(({ group }) => groups.test(group)),
    ),
    ...(name === "sdpa-d192" ? flashBars : []),
  ]);
}

/** Attention's error in each format, which tools/oracle/full_size/sdpa_d192.py measures, beside its time. */
function formats(): string {
  const errors = readJson<Record<string, { overall: number; worstRow: number }>>(
    "packages/sdpa-d192/bench/errors.json",
  );
  const rows = Object.entries(errors).map(([format, { overall, worstRow }]) => {
    const formatOf = ({ dtype, mxfp8 }: Problem): string =>
      mxfp8 ? "MXFP8" : dtype === "float16" ? "FP16" : dtype ? "FP8" : "BF16";
    const timeAt = (sq: number): number | undefined =>
      onH100("sdpa-d192").find(
        ({ shape }) => formatOf(shape) === format && shape.b === 2 && shape.h === 64 && shape.sq === sq && shape.causal,
      )?.microseconds;
    return [format, overall.toExponential(1), worstRow.toExponential(1), ...[2048, 8192].map(timeAt).map(showTime)];
  });
  return table(["Format", "Error", "Worst row", "2048 tokens, µs", "8192 tokens, µs"], rows);
}

/** Rewrites the pages and the chart, and gives those that changed. */
export function report(): string[] {
  const sections = packageNames().flatMap((name) => resultsOf(name).map((it) => packageSection(name, it)));
  const parts: Record<string, string> = {
    summary: summary(),
    formats: formats(),
    portable: [portableModels(), portable()].join("\n\n"),
    ...modelTables(),
    ...imageTables(),
    flash: groupSection("Beside FlashAttention 3", besideFlashAttention(), undefined),
    results: sections.join("\n\n"),
  };
  const filled = (page: string): string =>
    page.replaceAll(
      /(<!-- (\w+) -->\n).*?(<!-- \/\2 -->)/gs,
      (_, open, name, close) => `${open}${parts[name]}\n${close}`,
    );
  return [...PAGES, CHART].filter((path) => {
    const before = readFileSync(path, "utf8");
    const after =
      path === CHART ? chart("Their time over Warpfuse's, on an H100 (higher is faster)", bars()) : filled(before);
    writeFileSync(path, after);
    return after !== before;
  });
}
