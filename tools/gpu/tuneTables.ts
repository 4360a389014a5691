// Rewrites bench/tuned.json of the packages that ship one, with a copy in FOLDER.
// Usage: tuneTables.ts FOLDER PACKAGE...
import { execFileSync } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { showProblem } from "../../packages/cli/dist/output.js";
import type { TunedCall } from "../../packages/core/dist/index.js";
import { readJson } from "../shell.ts";

type Row = Pick<TunedCall, "op" | "problem" | "config">;

interface Table {
  readonly card: string;
  readonly rows: readonly Row[];
  readonly otherCards?: Readonly<Record<string, readonly Row[]>>;
}

function withRows(table: Table, card: string, rows: readonly Row[]): Table {
  return card === table.card ? { ...table, rows } : { ...table, otherCards: { ...table.otherCards, [card]: rows } };
}

/** A line for each row. */
function show({ card, rows, otherCards = {} }: Table): string {
  const list = (rows: readonly Row[]): string =>
    `[\n${rows.map(({ op, problem, config }) => JSON.stringify({ op, problem, config })).join(",\n")}\n]`;
  const others = Object.entries(otherCards).map(([name, rows]) => `${JSON.stringify(name)}: ${list(rows)}`);
  return `{"card": ${JSON.stringify(card)}, "rows": ${list(rows)}, "otherCards": {${others.join(", ")}}}\n`;
}

const [folder, ...packages] = process.argv.slice(2);
for (const name of packages) {
  const table = `packages/${name}/bench/tuned.json`;
  if (!existsSync(table)) continue;
  const printed = execFileSync("node", ["packages/cli/bin/warpfuse.js", "tune", name, "--json"], { encoding: "utf8" });
  const { card, rows }: { card: string; rows: TunedCall[] } = JSON.parse(printed);
  const text = show(withRows(readJson<Table>(table), card, rows));
  for (const path of [table, `${folder}/${name}.tuned.json`]) writeFileSync(path, text);
  for (const { problem, config, microsecondsBefore, microseconds, rejected } of rows) {
    const times = [microsecondsBefore, microseconds].map((time) => time?.toFixed(2)).join(" -> ");
    console.log(
      `${Object.values(problem)}: ${showProblem(config)} ${times}${rejected?.length ? " REJECTED SOME" : ""}`,
    );
  }
}
