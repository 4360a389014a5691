// Warpfuse's server beside vLLM's, from the recordings of tools/gpu/compareServers.ts.
import type { ServingResults } from "../gpu/servingWorkloads.ts";
import { table } from "./markdownTable.ts";
import { recorded } from "./recordings.ts";

/** By the recordings' names. */
const MODELS = {
  "27b-fp8": "Qwen3.5-27B in FP8",
  "27b-int4": "Qwen3.5-27B in four bits",
  "35b-fp8": "Qwen3.5-35B-A3B in FP8",
};

type Result = ServingResults["workloads"][string];

interface Figure {
  readonly title: string;
  readonly workload: string;
  /** The larger, the better. */
  speed(result: Result): number;
  show(result: Result): string;
}

const rate = (title: string, workload: string): Figure => ({
  title: `${title}: tokens a second (a step)`,
  workload,
  speed: (it) => it.tokensPerSecond,
  show: (it) => `${it.tokensPerSecond.toFixed(0)} (${it.tokensPerStep.toFixed(2)})`,
});

const time = (title: string, workload: string, milliseconds: (result: Result) => number): Figure => ({
  title: `${title}, ms`,
  workload,
  speed: (it) => 1 / milliseconds(it),
  show: (it) => milliseconds(it).toFixed(0),
});

const FIGURES = [
  rate("1 client", "1-client"),
  ...[4, 16, 64].map((count) => rate(`${count} clients`, `${count}-clients`)),
  rate("Mixed", "mixed"),
  time("Mixed: 99th percentile of the time between steps", "mixed", (it) => it.betweenSteps.p99),
  ...[8, 32].map((it) => time(`First token of ${1024 * it}`, `prompt-${it}k`, ({ firstToken }) => firstToken.median)),
];

const comparisons = (): { title: string; ours: ServingResults; peer: ServingResults | undefined }[] =>
  Object.entries(MODELS).flatMap(([name, title]) => {
    const ours = recorded.serving(name, "warpfuse");
    return ours ? { title, ours, peer: recorded.serving(name, "vllm") } : [];
  });

/** A workload in which requests failed has no figure. */
function cellOf(figure: Figure, results: ServingResults): string {
  const result = results.workloads[figure.workload];
  return !result ? "" : result.failures.length > 0 ? "Failed" : figure.show(result);
}

function ratioOf(figure: Figure, ours: ServingResults, peer: ServingResults): string | undefined {
  const [own, other] = [ours, peer].map(({ workloads }) => workloads[figure.workload]);
  const areWhole = own?.failures.length === 0 && other?.failures.length === 0;
  return areWhole ? (figure.speed(own) / figure.speed(other)).toFixed(2) : undefined;
}

export function comparedServers(): string {
  const tables = comparisons().map(({ title, ours, peer }) => {
    const rows = FIGURES.filter(({ workload }) => workload in ours.workloads).map((it) => [
      it.title,
      cellOf(it, ours),
      ...(peer ? [cellOf(it, peer), ratioOf(it, ours, peer) ?? ""] : []),
    ]);
    const ready = ["Ready to serve, s", `${ours.readySeconds?.toFixed(0)}`, ...(peer ? ["", ""] : [])];
    const sides = peer ? [ours.server, peer.server, "Times as fast"] : [ours.server];
    return table([`${title}, at commit ${ours.commit}`, ...sides], [...rows, ready]);
  });
  return tables.join("\n\n");
}

/** The README's rows: one client and the most, for each model that was compared. */
export function servingHeadlines(): string[][] {
  return comparisons().flatMap(({ title, ours, peer }) =>
    FIGURES.filter(({ workload }) => ["1-client", "64-clients"].includes(workload)).flatMap((figure) => {
      const ratio = peer && ratioOf(figure, ours, peer);
      if (!ratio) return [];
      const results = [ours, peer].map(({ workloads }) => workloads[figure.workload]);
      const speeds = results.map((it) => `${it.tokensPerSecond.toFixed(0)} tokens/s (${it.tokensPerStep.toFixed(1)})`);
      return [[`${title}, ${figure.workload.replace("-", " ")}`, peer.server, ...speeds, ratio]];
    }),
  );
}
