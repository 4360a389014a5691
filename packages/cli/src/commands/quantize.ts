import { device as deviceNamed, WarpfuseError } from "@warpfuse/core";
import { listed, show, showShape } from "@warpfuse/core/kit";
import type * as Int8 from "@warpfuse/int8-gemm-bias";
import { installedKernels, UsageError } from "../installedKernels.ts";
import { printable, printJson, printTable, progress } from "../output.ts";

const PACKAGE = "@warpfuse/int8-gemm-bias";
const NAMES_SHOWN = 5;

function parsePattern(flag: string, pattern: string): RegExp {
  try {
    return new RegExp(pattern);
  } catch {
    throw new UsageError(`${flag} must be a regular expression, such as "blocks.*mlp", but is ${show(pattern)}`);
  }
}

export async function quantize(
  source: string,
  flags: { output: string; rotate?: string; include?: string[]; exclude?: string[]; device?: string; json?: boolean },
): Promise<void> {
  const library = (await installedKernels()).find(({ name }) => name === PACKAGE)?.library as typeof Int8 | undefined;
  if (!library) throw new WarpfuseError("ERR_ARGUMENT", `quantize needs ${PACKAGE}; install it`);
  const include = flags.include?.map((it) => parsePattern("--include", it));
  const exclude = flags.exclude?.map((it) => parsePattern("--exclude", it));
  const rotate = flags.rotate === undefined ? undefined : Number(flags.rotate);

  using status = progress(source);
  const onProgress = (name: string, done: number, total: number): void => void progress(`${done + 1}/${total} ${name}`);
  const skipped: Int8.SkippedLayer[] = [];
  const layers = await library.quantizeCheckpoint(source, flags.output, {
    device: deviceNamed(flags.device),
    rotate,
    include,
    exclude,
    onSkip: (layer) => void skipped.push(layer),
    onProgress,
  });
  status[Symbol.dispose]();
  if (flags.json) return printJson({ layers, skipped });
  printTable(
    ["Layer", "Shape", "Rotation", "Error"],
    layers.map(({ name, shape, rotate, error }) => [
      name,
      showShape(shape),
      `${rotate ?? ""}`,
      `${(100 * error).toFixed(2)}%`,
    ]),
  );
  for (const reason of new Set(skipped.map((it) => it.reason))) {
    const group = skipped.filter((it) => it.reason === reason);
    const names = group.slice(0, NAMES_SHOWN).map((it) => show(it.name));
    if (group.length > NAMES_SHOWN) names.push(`${group.length - NAMES_SHOWN} more`);
    console.log(printable(`Skipped (${reason}): ${listed(names, "and")}`));
  }
}
