// The recorded benchmark results: packages/NAME/bench/results/CARD.json.
import { existsSync } from "node:fs";
import type { Problem, TargetGroup } from "../packages/core/dist/kit.js";
import { readJson } from "./shell.ts";

export interface ResultRow {
  readonly group: string;
  readonly op: string;
  readonly shape: Problem;
  readonly microseconds: number;
  /** What else was measured. */
  readonly notes?: Problem;
  /** Each peer's microseconds, and the floor's. */
  readonly peers: Readonly<Record<string, number>>;
  /** Set where the row is older than the rest of its recording. */
  readonly commit?: string;
}

export interface Results {
  readonly card: string;
  readonly date: string;
  readonly versions: Readonly<Record<string, string>>;
  /** The commit that was built and measured. */
  readonly commit: string;
  readonly rows: readonly ResultRow[];
}

/** The other side's time over ours. It is NaN, which meets no need, if that side was not timed. */
export function ratioOf({ peers, microseconds }: ResultRow, { against }: TargetGroup): number {
  const rivals = Object.entries(peers).filter(([name]) =>
    against === "fastest" ? name !== "floor" : name === against,
  );
  return rivals.length === 0 ? NaN : Math.min(...rivals.map(([, time]) => time)) / microseconds;
}

export function geometricMean(values: readonly number[]): number {
  return Math.exp(values.reduce((sum, it) => sum + Math.log(it), 0) / values.length);
}

/** A group reaches its need when the geometric mean does, with no shape under 0.9 of it. */
export function judge(
  group: TargetGroup,
  rows: readonly ResultRow[],
): { ratio: number; worst: number; isMet: boolean } {
  const ratios = rows.filter((row) => row.group === group.name).map((row) => ratioOf(row, group));
  const ratio = geometricMean(ratios);
  const worst = Math.min(...ratios);
  return { ratio, worst, isMet: ratio >= group.need && worst >= 0.9 * group.need };
}

export function groupsOf(name: string, isPortable = false): TargetGroup[] {
  const path = `packages/${name}/bench/${isPortable ? "portable-" : ""}targets.json`;
  return existsSync(path) ? readJson(path) : [];
}
