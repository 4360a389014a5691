// Rewrites bench/tuned.json of the packages that ship one, with a copy in FOLDER. Usage: tuneTables.ts FOLDER PACKAGE...
import { execFileSync } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { showProblem } from "../../packages/cli/dist/output.js";
import type { TunedCall } from "../../packages/core/dist/index.js";

const [folder, ...packages] = process.argv.slice(2);
for (const name of packages) {
  const table = `packages/${name}/bench/tuned.json`;
  if (!existsSync(table)) continue;
  const printed = execFileSync("node", ["packages/cli/bin/warpfuse.js", "tune", name, "--json"], { encoding: "utf8" });
  const { card, rows }: { card: string; rows: TunedCall[] } = JSON.parse(printed);
  const lines = rows.map(({ op, problem, config }) => JSON.stringify({ op, problem, config }));
  const text = `{"card": ${JSON.stringify(card)}, "rows": [\n${lines.join(",\n")}\n]}\n`;
  for (const path of [table, `${folder}/${name}.tuned.json`]) writeFileSync(path, text);
  for (const { problem, config, microsecondsBefore, microseconds, rejected } of rows) {
    const times = [microsecondsBefore, microseconds].map((time) => time?.toFixed(2)).join(" -> ");
    console.log(
      `${Object.values(problem)}: ${showProblem(config)} ${times}${rejected?.length ? " REJECTED SOME" : ""}`,
    );
  }
}
