// The kernels' tables: a line for each group, and for a package's own page a line for each shape.
import type { Problem, TargetGroup } from "../../packages/core/dist/kit.js";
import { groupsOf, judge, type ResultRow, type Results, ratioOf } from "../results.ts";
import { packageNames } from "../shell.ts";
import { table } from "./markdownTable.ts";
import { isPeerKey, showPeers, type Versions } from "./peerNames.ts";
import { resultsOf } from "./recordings.ts";

export function showTime(microseconds: number | undefined): string {
  return microseconds?.toFixed(microseconds < 10 ? 2 : microseconds < 1000 ? 1 : 0) ?? "";
}

function showShape(shape: Problem): string {
  return Object.entries(shape)
    .map(([name, value]) => (value === true ? name : `${name} ${value}`))
    .join(", ");
}

function showAgainst({ name, against }: TargetGroup, { rows, versions }: Results): string {
  const timed = new Set(rows.flatMap((it) => (it.group === name ? Object.keys(it.peers) : [])));
  return showPeers(against === "fastest" ? [...timed].filter((it) => it !== "floor").sort() : [against], versions);
}

function groupSection(title: string, rows: readonly ResultRow[], versions: Versions, group?: TargetGroup): string {
  const peers = [...new Set(rows.flatMap((row) => Object.keys(row.peers)))];
  const cells = rows.map((row) => [
    showShape({ ...row.shape, ...row.notes }),
    ...[row.microseconds, ...peers.map((peer) => row.peers[peer])].map(showTime),
    ...(group ? [ratioOf(row, group).toFixed(3)] : []),
  ]);
  const [{ op, commit }] = rows;
  const headings = ["Shape", "Warpfuse", ...peers.map((it) => showPeers([it], versions)), ...(group ? ["Ratio"] : [])];
  return `**${title}** (\`${op}\`${commit ? `, commit ${commit}` : ""})\n\n${table(headings, cells)}`;
}

function cardSection(title: string, { date, versions, commit, rows }: Results, groups: TargetGroup[]): string {
  const conditions = Object.entries(versions).flatMap(([key, version]) => (isPeerKey(key) ? [] : `${key} ${version}`));
  const sections = [...new Set(rows.map((row) => row.group))].map((name) =>
    groupSection(
      name,
      rows.filter((row) => row.group === name),
      versions,
      groups.find((it) => it.name === name),
    ),
  );
  return [`## ${title}`, `${date}; ${conditions.join(", ")}; commit ${commit}.`, ...sections].join("\n\n");
}

export function shapesOf(name: string): string {
  return [
    ...resultsOf(name).map((it) => cardSection(it.card, it, groupsOf(name))),
    ...resultsOf(name, true).map((it) => cardSection(`The portable path, on ${it.card}`, it, groupsOf(name, true))),
  ].join("\n\n");
}

/** A group whose ratio is against a peer in PyTorch gets a second line where FlashAttention 3 was timed too. */
function withStrongerPeer(group: TargetGroup, rows: readonly ResultRow[]): TargetGroup[] {
  const against = "FlashAttention 3";
  return rows.some((it) => it.group === group.name && against in it.peers) ? [group, { ...group, against }] : [group];
}

/** The H100's groups that face a peer or the floor. Other cards, and plainer forms of our own, are on the package's page. */
function linesOf(name: string): string[][] {
  return [false, true].flatMap((isPortable) => {
    const [results] = resultsOf(name, isPortable);
    return groupsOf(name, isPortable)
      .filter((group) => !group.without && results?.rows.some((it) => it.group === group.name))
      .flatMap((group) => withStrongerPeer(group, results.rows))
      .map((group) => [
        `[${name}](../packages/${name}/bench/README.md)`,
        group.name,
        showAgainst(group, results),
        group.sustained ? "sustained" : "bursts",
        judge(group, results.rows).ratio.toFixed(2),
      ]);
  });
}

export function kernelTables(): Record<string, string> {
  const kernels = packageNames().filter((name) => name !== "layers");
  return { kernels: table(["Package", "Group", "Beside", "Load", "Times as fast"], kernels.flatMap(linesOf)) };
}
