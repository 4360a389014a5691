// Writes the figures in the docs from the recorded results, between <!-- NAME --> and <!-- /NAME -->.
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import type { Problem, TargetGroup } from "../packages/core/dist/kit.js";
import { type Bar, chart } from "./chart.ts";
import { geometricMean, groupsOf, judge, type ResultRow, type Results, ratioOf } from "./results.ts";
import { packageNames, readJson } from "./shell.ts";

const PAGES = ["docs/benchmarks.md", "packages/sdpa-d192/README.md"];
const CHART = "docs/speed.svg";

/** One entry for each card. */
function resultsOf(name: string): Results[] {
  const folder = `packages/${name}/bench/results`;
  return existsSync(folder) ? readdirSync(folder).map((file) => readJson<Results>(`${folder}/${file}`)) : [];
}

function table(headings: readonly string[], rows: readonly (readonly string[])[]): string {
  return [headings, headings.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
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
  return `**${name}** (\`${rows[0].op}\`)\n\n${table(["Shape", "Warpfuse", ...peers, ...(group ? ["Ratio"] : [])], cells)}`;
}

function packageSection(name: string, { card, date, versions, sources, rows }: Results): string {
  const conditions = Object.entries(versions).map((entry) => entry.join(" "));
  const sections = [...new Set(rows.map((row) => row.group))].map((title) => {
    const group = groupsOf(name).find((it) => it.name === title);
    return groupSection(
      title,
      rows.filter((row) => row.group === title),
      group,
    );
  });
  return [`### ${name} on ${card}`, `${date}; ${conditions.join(", ")}; sources ${sources}.`, ...sections].join("\n\n");
}

function summary(): string {
  const cards = [...new Set(packageNames().flatMap((name) => resultsOf(name).map(({ card }) => card)))];
  const rows = packageNames().flatMap((name) =>
    groupsOf(name).map((group) => {
      const ratios = cards.map((card) => {
        const results = resultsOf(name).find((it) => it.card === card);
        const verdict = results && judge(group, results.rows);
        return verdict ? `${verdict.ratio.toFixed(3)}${verdict.isMet ? "" : " (short)"}` : "";
      });
      return [name, group.name, showAgainst(group), `${group.need}`, `${group.goal}`, ...ratios];
    }),
  );
  return table(["Package", "Group", "Against", "Need", "Goal", ...cards], rows);
}

function onH100(name: string): readonly ResultRow[] {
  return resultsOf(name).find(({ card }) => card.includes("H100"))?.rows ?? [];
}

/** Each operation beside each peer that was timed, over all the shapes for which it was. */
function bars(): Bar[] {
  return packageNames().flatMap((name) => {
    const comparisons = new Map<string, { ratios: number[]; isFloor: boolean }>();
    for (const row of onH100(name)) {
      const group = groupsOf(name).find((it) => it.name === row.group);
      const subject = name === "layers" ? row.group : row.op + (row.group === "FP8" ? " in FP8" : "");
      for (const [peer, time] of group && !group.without ? Object.entries(row.peers) : []) {
        if (peer === "the budget" || (peer === "floor" && group?.against !== "floor")) continue;
        const label = `${subject} vs ${peer === "floor" ? "memory floor" : peer}`;
        const ratios = [...(comparisons.get(label)?.ratios ?? []), time / row.microseconds];
        comparisons.set(label, { ratios, isFloor: peer === "floor" });
      }
    }
    return [...comparisons].map(([label, { ratios, isFloor }]) => ({ label, ratio: geometricMean(ratios), isFloor }));
  });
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
  const parts: Record<string, string> = { summary: summary(), formats: formats(), results: sections.join("\n\n") };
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
