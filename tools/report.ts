// Writes the figures in the docs from the recorded results, between <!-- NAME --> and <!-- /NAME -->.
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import type { Problem, TargetGroup } from "../packages/core/dist/kit.js";
import { groupsOf, judge, type ResultRow, type Results, ratioOf } from "./results.ts";
import { packageNames } from "./shell.ts";

const PAGES = ["README.md", "docs/benchmarks.md"];

function readJson<T>(path: string): T {
  return JSON.parse(readFileSync(path, "utf8"));
}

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
  const times = table(["Shape", "Warpfuse", ...peers, ...(group ? ["Ratio"] : [])], cells);
  if (!group) return `**${name}** (\`${rows[0].op}\`)\n\n${times}`;
  const { ratio, isMet } = judge(group, rows);
  const verdict = `${ratio.toFixed(3)} of ${showAgainst(group)}; the need of ${group.need} is ${isMet ? "met" : "missed"}`;
  return `**${name}** (\`${group.op}\`): ${verdict}.\n\n${times}`;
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

function headlines(): string {
  const rows = packageNames().flatMap((name) => {
    const results = resultsOf(name).find(({ card }) => card.includes("H100"));
    return groupsOf(name).flatMap((group) =>
      results ? [[name, group.name, showAgainst(group), judge(group, results.rows).ratio.toFixed(2)]] : [],
    );
  });
  return table(["Package", "Shapes", "Against", "Their time / ours"], rows);
}

/** Rewrites the pages, and gives those that changed. */
export function report(): string[] {
  const parts: Record<string, string> = {
    headlines: headlines(),
    results: packageNames()
      .flatMap((name) => resultsOf(name).map((it) => packageSection(name, it)))
      .join("\n\n"),
  };
  return PAGES.filter((page) => {
    const before = readFileSync(page, "utf8");
    const after = before.replaceAll(
      /(<!-- (\w+) -->\n).*?(<!-- \/\2 -->)/gs,
      (_, open, name, close) => `${open}${parts[name]}\n${close}`,
    );
    writeFileSync(page, after);
    return after !== before;
  });
}
