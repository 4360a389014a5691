import { existsSync } from "node:fs";
import { formatError, isRecord, readJsonFile } from "@warpfuse/core/kit";
import { benchmarkProblems, gpuFor } from "../benchmarkProblems.ts";
import { UsageError } from "../installedKernels.ts";
import { type BenchModelFlags, benchModel } from "../load/benchModel.ts";
import { type Measurement, measure, reportFaults } from "../measure.ts";
import { printJson, printTable, showProblem, showRate, showTime } from "../output.ts";

/** Runs of one build on one card differ by a percent or two. */
const SLOWER = 1.03;

function keyOf({ op, shape }: Pick<Measurement, "op" | "shape">): string {
  return `${op} ${Object.entries(shape).sort()}`;
}

/** The times in an earlier `bench --json`, or in a package's recorded results. */
export async function readEarlierRun(path: string): Promise<Map<string, number>> {
  const run = await readJsonFile(path);
  const isRow = (row: unknown): row is Measurement =>
    isRecord(row) && typeof row.op === "string" && isRecord(row.shape) && (row.microseconds as number) > 0;
  if (!isRecord(run) || !Array.isArray(run.rows) || !run.rows.every(isRow)) {
    throw formatError(`${path}: this is not the output of \`warpfuse bench --json\``);
  }
  return new Map(run.rows.map((row) => [keyOf(row), row.microseconds]));
}

export function compare(
  row: Measurement,
  earlier: Map<string, number>,
): Measurement & { before?: number; isSlower: boolean } {
  const before = earlier.get(keyOf(row));
  return { ...row, before, isSlower: before !== undefined && row.microseconds > SLOWER * before };
}

/** An operation's or a package's name wins over a folder's. */
async function namesModel(what: string): Promise<boolean> {
  if (what.includes("/")) return true;
  return (
    existsSync(what) &&
    benchmarkProblems(what).then(
      () => false,
      () => true,
    )
  );
}

export async function bench(only: string | undefined, flags: BenchModelFlags & { against?: string }): Promise<void> {
  const isModel = only !== undefined && (await namesModel(only));
  const { against, device: _, json, ...ofModels } = flags;
  if (isModel && against !== undefined) throw new UsageError("--against is for kernels");
  if (isModel) return benchModel(only, flags);
  if (Object.keys(ofModels).length > 0) throw new UsageError("flags of a load need a model or a server's URL");
  const problems = await benchmarkProblems(only);
  const earlier = flags.against === undefined ? new Map() : await readEarlierRun(flags.against);
  const device = gpuFor("bench", flags.device);

  const rows = [];
  for (const { group, workload, shape } of problems) {
    rows.push(compare(await measure(device, workload, shape, group), earlier));
  }
  if (flags.json) {
    printJson({ card: device.info.name, rows });
  } else {
    console.log(`${device.info.name}\n`);
    const headings = ["Operation", "Shape", "Time", "Rate", ...(flags.against ? ["Before", ""] : [])];
    const cells = rows.map((row) => [
      ...[row.op, showProblem(row.shape), showTime(row.microseconds), showRate(row)],
      ...[row.before ? showTime(row.before) : "", row.isSlower ? "SLOWER" : ""],
    ]);
    printTable(
      headings,
      cells.map((row) => row.slice(0, headings.length)),
    );
  }
  reportFaults(rows);
  const slower = rows.filter((row) => row.isSlower).length;
  if (slower === 0) return;
  console.error(`warpfuse: ${slower} of ${rows.length} shapes got slower`);
  process.exitCode = 1;
}
