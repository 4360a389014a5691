import { createRequire } from "node:module";
import type { Problem } from "@warpfuse/core/kit";
import type * as Table from "table";

/** Text from a file may hold control characters, which a terminal would obey. */
export function printable(text: string): string {
  return text.replace(/\p{Cc}/gu, "\uFFFD");
}

export function printTable(headings: readonly string[], rows: readonly (readonly string[])[]): void {
  // It is slow to load, and most commands print no table.
  const { getBorderCharacters, table }: typeof Table = createRequire(import.meta.url)("table");
  const isNumeric = (column: number): boolean => rows.every((row) => /^([\d+-]|$)/.test(row[column]));
  const text = table([headings, ...rows.map((row) => row.map(printable))], {
    border: getBorderCharacters("void"),
    drawHorizontalLine: () => false,
    columnDefault: { paddingLeft: 0, paddingRight: 2 },
    columns: headings.map((_, column) => ({ alignment: isNumeric(column) ? "right" : "left" })),
  });
  console.log(text.replace(/ +$/gm, "").trimEnd());
}

export function printJson(value: unknown): void {
  // JSON escapes the other control characters itself.
  const json = JSON.stringify(value, (_, it) => (typeof it === "bigint" ? String(it) : it), 2);
  console.log(json.replace(/[\x7f-\x9f]/g, (it) => `\\u00${it.charCodeAt(0).toString(16)}`));
}

/** Shows what is running on one line of a terminal, until the result is disposed. Silent in a pipe. */
export function progress(text: string): Disposable {
  const { stderr } = process;
  const replaceLine = (line: string): void => {
    if (stderr.isTTY) stderr.write(`\r\x1b[K${line.slice(0, (stderr.columns || 80) - 1)}`);
  };
  replaceLine(printable(text));
  return { [Symbol.dispose]: () => replaceLine("") };
}

export function showProblem(problem: Problem): string {
  return Object.entries(problem)
    .map(([name, value]) => (value === true ? name : `${name}=${value}`))
    .join(" ");
}

export function showTime(microseconds: number): string {
  return microseconds < 10_000 ? `${microseconds.toFixed(1)} µs` : `${(microseconds / 1000).toFixed(1)} ms`;
}

/** Operations a second where they are counted, else bytes a second. */
export function showRate({
  microseconds,
  bytes,
  operations,
}: {
  microseconds: number;
  bytes: number;
  operations?: number;
}): string {
  const perSecond = ((operations ?? bytes) / microseconds) * 1e6;
  const [prefix, unit] = perSecond >= 1e12 ? ["T", 1e12] : perSecond >= 1e9 ? ["G", 1e9] : ["M", 1e6];
  return `${Number((perSecond / unit).toPrecision(3))} ${prefix}${operations === undefined ? "B" : "OP"}/s`;
}
