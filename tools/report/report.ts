// Writes the figures in the docs from the recorded results, between <!-- NAME --> and <!-- /NAME -->.
import { readFileSync, writeFileSync } from "node:fs";
import { trackedFiles } from "../shell.ts";
import { attentionTables } from "./attentionTables.ts";
import { chart } from "./chart.ts";
import { comparisons } from "./comparisons.ts";
import { headlines } from "./headlines.ts";
import { hostTables } from "./hostTables.ts";
import { imageTables } from "./imageTables.ts";
import { kernelTables, shapesOf } from "./kernelTables.ts";
import { modelTables } from "./modelTables.ts";

const CHART = "docs/speed.svg";

/** Rewrites the pages and the chart, and gives those that changed. */
export function report(): string[] {
  const parts: Record<string, string> = {
    headlines: headlines(),
    ...modelTables(),
    ...imageTables(),
    ...kernelTables(),
    ...attentionTables(),
    ...hostTables(),
  };
  function partOf(path: string, name: string): string {
    const part = name === "shapes" ? shapesOf(path.split("/")[1]) : parts[name];
    if (!part) throw new Error(`${path} asks for the figures "${name}", and there are none.`);
    const gap = part.match(/.*\b(undefined|NaN|Infinity)\b.*/);
    if (gap) throw new Error(`A recording lacks something for "${name}" in ${path}: ${gap[0]}`);
    return part;
  }
  const filled = (path: string, page: string): string =>
    page.replaceAll(
      /(<!-- (\w+) -->\n).*?(<!-- \/\2 -->)/gs,
      (_, open, name, close) => `${open}${partOf(path, name)}\n${close}`,
    );
  return [...trackedFiles("*.md"), CHART].filter((path) => {
    const before = readFileSync(path, "utf8");
    const after = path === CHART ? chart(comparisons()) : filled(path, before);
    if (after !== before) writeFileSync(path, after);
    return after !== before;
  });
}
