// Times packages beside their peers, and writes FOLDER/PACKAGE.json; under WARPFUSE_PORTABLE=1, PACKAGE.portable.json.
// Usage: benchmark.ts FOLDER [--all-peers] [--groups PATTERN] PACKAGE...
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { problemsOf } from "../../packages/cli/dist/benchmarkProblems.js";
import { measure } from "../../packages/cli/dist/measure.js";
import { showProblem } from "../../packages/cli/dist/output.js";
import { device } from "../../packages/core/dist/index.js";
import type { Problem, Workload } from "../../packages/core/dist/kit.js";
import { settings } from "../../packages/core/dist/settings.js";
import { groupsOf, judge, type ResultRow, type Results, ratioOf } from "../results.ts";
import { readJson } from "../shell.ts";
import { COMMIT_FILE } from "./bundleForGpu.ts";
import { measureHost } from "./measureHost.ts";
import { measureLayers } from "./measureLayers.ts";
import { Peers } from "./Peers.ts";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { "all-peers": { type: "boolean" }, groups: { type: "string", default: "" } },
});
const [folder, ...packages] = positionals;
const gpu = device("cuda");
const isPortable = settings.portable;
using peers = new Peers();

const isAsked = (group: string): boolean => new RegExp(values.groups).test(group);

/** What this card's recording has of the groups that are not measured now. */
function keptOf(name: string): Pick<Results, "rows" | "versions"> {
  const path = `packages/${name}/bench/${isPortable ? "portable" : `results/${gpu.info.name.split(" ")[1]}`}.json`;
  if (!existsSync(path)) return { rows: [], versions: {} };
  const { rows, commit, versions } = readJson<Results>(path);
  const kept = rows.filter(({ group }) => !isAsked(group)).map((row) => ({ commit, ...row }));
  return { rows: kept, versions: kept.length > 0 ? versions : {} };
}

const mean = (first: number, second: number): number => Number(((first + second) / 2).toFixed(2));

/** Our own time for the shape without one of its fields, scaled to the same amount of arithmetic. */
async function plainerTime(workload: Workload, shape: Problem, field: string, sustained?: boolean): Promise<number> {
  const { microseconds, operations = 1 } = await measure(
    gpu,
    workload,
    { ...shape, [field]: undefined },
    { sustained },
  );
  return (microseconds * (workload.operations?.(shape) ?? 1)) / operations;
}

async function measureKernels(packageName: string): Promise<ResultRow[]> {
  const { workloads }: { workloads: Workload[] } = await import(`../../packages/${packageName}/dist/workloads.js`);
  const groups = groupsOf(packageName, isPortable);
  const problems = problemsOf({
    name: `@warpfuse/${packageName}`,
    targets: groups.filter(({ name }) => isAsked(name)),
    workloads,
  });
  const rows: ResultRow[] = [];
  for (const { group, workload, shape } of problems) {
    // Ours, theirs, theirs, ours: a drift in clocks or temperature then costs both sides alike.
    const first = await measure(gpu, workload, shape, group);
    const request = {
      package: packageName,
      op: isPortable ? `portable_${group.op}` : group.op,
      shape,
      bytes: first.bytes,
      sustained: group.sustained ?? false,
      everyPeer: values["all-peers"] ?? false,
    };
    const theirs: Record<string, [number, number]> = group.without
      ? {
          [group.against]: [
            await plainerTime(workload, shape, group.without, group.sustained),
            await plainerTime(workload, shape, group.without, group.sustained),
          ],
        }
      : await peers.ask("time", request);
    const second = await measure(gpu, workload, shape, group);
    const fault = first.fault ?? second.fault;
    if (fault) throw new Error(`${group.op} ${showProblem(shape)} is wrong: ${fault}`);

    const times = Object.fromEntries(Object.entries(theirs).map(([name, pair]) => [name, mean(...pair)]));
    const microseconds = mean(first.microseconds, second.microseconds);
    const row = { group: group.name, op: group.op, shape, microseconds, peers: times };
    rows.push(row);
    console.log(`${showProblem(shape)}: ${microseconds} ${JSON.stringify(times)} ${ratioOf(row, group).toFixed(3)}`);
  }
  const place = (row: ResultRow): number => groups.findIndex(({ name }) => name === row.group);
  return [...rows, ...keptOf(packageName).rows].sort((a, b) => place(a) - place(b));
}

const isTimed = (name: string): boolean => groupsOf(name, isPortable).length > 0 || (name === "core" && !isPortable);
const versions = await peers.ask<Record<string, string>>("versions");
const { toolkit } = readJson<{ toolkit: string }>("packages/core/lib/build.json");
for (const name of packages.filter(isTimed)) {
  const results: Results = {
    card: gpu.info.name,
    date: new Date().toISOString().slice(0, 10),
    // This host may lack the peers of the rows that are kept.
    versions: { ...keptOf(name).versions, toolkit, node: process.versions.node, ...versions },
    commit: readFileSync(COMMIT_FILE, "utf8").trim(),
    rows: await (name === "core"
      ? measureHost(gpu, peers)
      : name === "layers"
        ? measureLayers(gpu, peers)
        : measureKernels(name)),
  };
  for (const group of groupsOf(name, isPortable).filter((it) => isAsked(it.name))) {
    const { ratio, worst, isMet } = judge(group, results.rows);
    console.log(
      `${group.name}: ${ratio.toFixed(3)}, worst ${worst.toFixed(3)}, need ${group.need}: ${isMet ? "met" : "MISSED"}`,
    );
  }
  writeFileSync(`${folder}/${name}${isPortable ? ".portable" : ""}.json`, `${JSON.stringify(results, null, 1)}\n`);
}
