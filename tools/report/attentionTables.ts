// Attention's error in each format, beside its time.
import type { Problem } from "../../packages/core/dist/kit.js";
import { readJson } from "../shell.ts";
import { showTime } from "./kernelTables.ts";
import { table } from "./markdownTable.ts";
import { resultsOf } from "./recordings.ts";

interface JointResults {
  readonly commit: string;
  readonly microseconds: Record<"float" | "fp8", number>;
  readonly errors: Record<string, Record<"own" | "plain", number>>;
}

/** tools/oracle/full_size/sdpa_d192.py measures the errors. */
function formats(): string {
  const errors = readJson<Record<string, { overall: number; worstRow: number }>>(
    "packages/sdpa-d192/bench/errors.json",
  );
  const formatOf = ({ dtype, mxfp8 }: Problem): string =>
    mxfp8 ? "MXFP8" : dtype === "float16" ? "FP16" : dtype ? "FP8" : "BF16";
  const rows = Object.entries(errors).map(([format, { overall, worstRow }]) => {
    const timeAt = (sq: number): number | undefined =>
      resultsOf("sdpa-d192")[0].rows.find(
        ({ shape }) => formatOf(shape) === format && shape.b === 2 && shape.h === 64 && shape.sq === sq && shape.causal,
      )?.microseconds;
    return [format, overall.toExponential(1), worstRow.toExponential(1), ...[2048, 8192].map(timeAt).map(showTime)];
  });
  return table(["Format", "Error", "Worst row", "2048 tokens, µs", "8192 tokens, µs"], rows);
}

function joint(): string {
  const { commit, microseconds, errors } = readJson<JointResults>("packages/sdpa-d192/bench/joint-attention.json");
  const rows = Object.entries(errors).map(([data, { own, plain }]) => [
    data,
    `${own.toFixed(1)}%`,
    `${plain.toFixed(1)}%`,
  ]);
  return [
    `At commit ${commit}: ${showTime(microseconds.float)} µs in BF16, and ${showTime(microseconds.fp8)} in 8 bits.`,
    table(["Queries and keys, before their norm", "Error in 8 bits", "Of a plain cast to FP8"], rows),
  ].join("\n\n");
}

export function attentionTables(): Record<string, string> {
  return { formats: formats(), joint: joint() };
}
