import { autotune, scope, type TunedCall } from "@warpfuse/core";
import { callForResults } from "@warpfuse/core/kit";
import { benchmarkProblems, gpuFor } from "../benchmarkProblems.ts";
import { printJson, printTable, progress, showProblem, showTime } from "../output.ts";

export async function tune(
  only: string | undefined,
  flags: { force?: boolean; device?: string; json?: boolean },
): Promise<void> {
  const problems = await benchmarkProblems(only);
  const device = gpuFor("tune", flags.device);
  const tuned = new Map<string, TunedCall & { label: string }>();
  for (const [index, { workload, shape }] of problems.entries()) {
    for (const variant of workload.variants ?? [{}]) {
      const label = showProblem({ ...shape, ...variant });
      using _ = progress(`${index + 1}/${problems.length} ${workload.op.name} ${label}`);
      const call = (): void => void callForResults(workload.op, workload.make(device, { ...shape, ...variant }, 0));
      const tuneCall = async (force: boolean) => (await autotune(() => scope(call), { force })).rows[0];
      const row = await tuneCall(false);
      // Variants that differ only in their values are one problem, and the later ones find it in the cache.
      const key = row && JSON.stringify([row.op, row.problem]);
      if (!row || tuned.has(key)) continue;
      tuned.set(key, { ...(flags.force && row.source === "cache" ? await tuneCall(true) : row), label });
    }
    device.trim();
  }

  const rows = [...tuned.values()];
  if (flags.json) return printJson({ card: device.info.name, rows: rows.map(({ label, ...row }) => row) });
  const times = ({ microsecondsBefore, microseconds }: TunedCall): string[] =>
    [microsecondsBefore, microseconds].map((time) => (time === undefined ? "" : showTime(time)));
  printTable(
    ["Operation", "Shape", "Config", "Source", "Before", "After"],
    rows.map((row) => [row.op, row.label, showProblem(row.config), row.source, ...times(row)]),
  );
}
