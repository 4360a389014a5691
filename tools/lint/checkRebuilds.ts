import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { trackedFiles } from "../shell.ts";

/** The folders of each private package's headers, as they are included. */
const KITS = { "gemm-kit": "warpfuse/gemm/", "attention-kit": "warpfuse/attention/" };

/** As `turbo --dry` describes it. */
interface Task {
  readonly taskId: string;
  readonly directory: string;
  readonly command: string;
  readonly inputs: Readonly<Record<string, string>>;
  readonly dependencies: readonly string[];
}

/** The packages with a task that runs again when `file` changes. */
export function rebuiltBy(file: string, tasks: readonly Task[]): string[] {
  const isStale = ({ directory, inputs, dependencies }: Task): boolean =>
    Object.keys(inputs).some((it) => join(directory, it) === file) ||
    tasks.some((it) => dependencies.includes(it.taskId) && isStale(it));
  const stale = tasks.filter((it) => it.command !== "<NONEXISTENT>" && isStale(it));
  return [...new Set(stale.map((it) => basename(it.directory)))].sort();
}

/** An edit to a kit's header must rebuild the packages that include that kit, and no others. */
export function checkRebuilds(): void {
  const description = execFileSync("turbo", ["run", "build", "build:native", "--dry=json"], { maxBuffer: 2 ** 26 });
  const { tasks }: { tasks: Task[] } = JSON.parse(description.toString());
  const sources = trackedFiles("packages/*/native/*", "packages/core/include/*");
  for (const [kit, folder] of Object.entries(KITS)) {
    const includers = sources.filter((it) => readFileSync(it, "utf8").includes(`#include <${folder}`));
    const users = [...new Set(includers.map((it) => it.split("/")[1]))].sort();
    if (users.length === 0 || users.includes("core")) throw new Error(`${kit} is included by [${users}].`);
    for (const header of trackedFiles(`packages/${kit}/include/*`)) {
      const rebuilt = rebuiltBy(header, tasks);
      if (rebuilt.join() !== users.join()) throw new Error(`${header} rebuilds [${rebuilt}], and not [${users}].`);
    }
  }
}
