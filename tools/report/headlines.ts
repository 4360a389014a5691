// The README's figures: a few models and kernels in a table, and every kernel that is behind its peer.
import { comparisons } from "./comparisons.ts";
import { imageHeadlines } from "./imageTables.ts";
import { showTime } from "./kernelTables.ts";
import { table } from "./markdownTable.ts";
import { servingHeadlines } from "./servingTables.ts";

export function headlines(): string {
  const kernels = comparisons().filter((it) => !it.isFloor);
  const kernelRows = kernels
    .filter((it) => it.isHeadline)
    .map((it) => [it.work, it.peer, `${showTime(it.ours)} µs`, `${showTime(it.theirs)} µs`, it.ratio.toFixed(2)]);
  const behind = kernels.filter((it) => it.ratio < 1).map((it) => `${it.work} (${it.ratio.toFixed(2)})`);
  const rows = [...servingHeadlines(), ...imageHeadlines(), ...kernelRows];
  const losses = `Of the ${kernels.length} kernel benchmarks below that face a library, Warpfuse loses ${behind.length}`;
  return [
    table(["Work", "Beside", "Warpfuse", "Theirs", "Times as fast"], rows),
    behind.length > 0 ? `${losses}: ${behind.join("; ")}.` : `${losses}.`,
  ].join("\n\n");
}
