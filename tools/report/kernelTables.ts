// The kernels' tables: a line for each group, and for a package's own page a line for each shape.
import type { Problem, TargetGroup } from "../../packages/core/dist/kit.js";
import { groupsOf, judge, type ResultRow, type Results, ratioOf } from "../results.ts";
import { packageNames } from "../shell.ts";
import { table } from "./markdownTable.ts";
import { resultsOf, rowsOn } from "./recordings.ts";

const CARDS = ["H100", "H200"];

export function showTime(microseconds: number | undefined): string {
  return microseconds?.toFixed(microseconds < 10 ? 2 : microseconds < 1000 ? 1 : 0) ?? "";
}

function showShape(shape: Problem): string {
  return Object.entries(shape)
    .map(([name, value]) => (value === true ? name : `${name} ${value}`))
    .join(", ");
}

function showAgainst({ name, against, without }: TargetGroup, rows: readonly ResultRow[]): string {
  if (without) return `our own, ${against}`;
  if (against === "fastest") {
    const peers = new Set(rows.flatMap((it) => (it.group === name ? Object.keys(it.peers) : [])));
    return [...peers]
      .filter((it) => it !== "floor")
      .sort()
      .join(" or ");
  }
  return { floor: "the memory floor", flash: "FlashAttention 2" }[against] ?? against;
}

function groupSection(title: string, rows: readonly ResultRow[], group?: TargetGroup): string {
  const peers = [...new Set(rows.flatMap((row) => Object.keys(row.peers)))];
  const cells = rows.map((row) => [
    showShape({ ...row.shape, ...row.notes }),
    ...[row.microseconds, ...peers.map((peer) => row.peers[peer])].map(showTime),
    ...(group ? [ratioOf(row, group).toFixed(3)] : []),
  ]);
  const [{ op, commit }] = rows;
  const headings = ["Shape", "Warpfuse", ...peers, ...(group ? ["Ratio"] : [])];
  return `**${title}** (\`${op}\`${commit ? `, commit ${commit}` : ""})\n\n${table(headings, cells)}`;
}

function groupSections(rows: readonly ResultRow[], groups: readonly TargetGroup[]): string[] {
  return [...new Set(rows.map((row) => row.group))].map((title) =>
    groupSection(
      title,
      rows.filter((row) => row.group === title),
      groups.find((it) => it.name === title),
    ),
  );
}

function cardSection(title: string, { date, versions, commit, rows }: Results, groups: TargetGroup[]): string {
  const conditions = Object.entries(versions).map((entry) => entry.join(" "));
  const sections = groupSections(rows, groups);
  return [`## ${title}`, `${date}; ${conditions.join(", ")}; commit ${commit}.`, ...sections].join("\n\n");
}

export function shapesOf(name: string): string {
  return (
    [
      ...resultsOf(name).map((it) => cardSection(it.card, it, groupsOf(name))),
      ...resultsOf(name, true).map((it) => cardSection(`The portable path, on ${it.card}`, it, groupsOf(name, true))),
    ].join("\n\n") || "Not recorded yet."
  );
}

function showRatio(group: TargetGroup, rows: readonly ResultRow[]): string {
  return rows.some((it) => it.group === group.name) ? judge(group, rows).ratio.toFixed(2) : "";
}

/** A group whose ratio is against a peer in PyTorch gets a second line where FlashAttention 3 was timed too. */
function withStrongerPeer(group: TargetGroup, rows: readonly ResultRow[]): TargetGroup[] {
  const against = "FlashAttention 3";
  return rows.some((it) => it.group === group.name && against in it.peers) ? [group, { ...group, against }] : [group];
}

function linesOf(name: string): string[][] {
  return [false, true].flatMap((isPortable) =>
    groupsOf(name, isPortable)
      .filter((group) => rowsOn(CARDS[0], name, isPortable).some((it) => it.group === group.name))
      .flatMap((group) => withStrongerPeer(group, rowsOn(CARDS[0], name, isPortable)))
      .map((group) => [
        `[${name}](../packages/${name}/bench/README.md)`,
        ...[
          group.name,
          showAgainst(group, rowsOn(CARDS[0], name, isPortable)),
          group.sustained ? "sustained" : "bursts",
        ],
        ...CARDS.map((card) => showRatio(group, rowsOn(card, name, isPortable))),
      ]),
  );
}

export function kernelTables(): Record<string, string> {
  const kernels = packageNames().filter((name) => name !== "layers");
  return { kernels: table(["Package", "Group", "Against", "Load", ...CARDS], kernels.flatMap(linesOf)) };
}
