import { device as deviceNamed, WarpfuseError } from "@warpfuse/core";
import { show, showShape } from "@warpfuse/core/kit";
import type * as Int8 from "@warpfuse/int8-gemm-bias";
import { installedKernels, UsageError } from "../installedKernels.ts";
import { printJson, printTable, progress } from "../output.ts";

const PACKAGE = "@warpfuse/int8-gemm-bias";

function parsePattern(pattern: string): RegExp {
  try {
    return new RegExp(pattern);
  } catch {
    throw new UsageError(`--include must be a regular expression, such as "blocks.*mlp", but is ${show(pattern)}`);
  }
}

export async function quantize(
  source: string,
  flags: { output: string; rotate?: string; include?: string; device?: string; json?: boolean },
): Promise<void> {
  const library = (await installedKernels()).find(({ name }) => name === PACKAGE)?.library as typeof Int8 | undefined;
  if (!library) throw new WarpfuseError("ERR_ARGUMENT", `quantize needs ${PACKAGE}; install it`);
  const include = flags.include === undefined ? undefined : parsePattern(flags.include);
  const rotate = flags.rotate === undefined ? undefined : Number(flags.rotate);

  using status = progress(source);
  const onProgress = (name: string, done: number, total: number): void => void progress(`${done + 1}/${total} ${name}`);
  const layers = await library.quantizeCheckpoint(source, flags.output, {
    device: deviceNamed(flags.device),
    rotate,
    include,
    onProgress,
  });
  status[Symbol.dispose]();
  if (flags.json) return printJson({ layers });
  printTable(
    ["Layer", "Shape", "Rotation", "Error"],
    layers.map(({ name, shape, rotate, error }) => [
      name,
      showShape(shape),
      `${rotate ?? ""}`,
      `${(100 * error).toFixed(2)}%`,
    ]),
  );
}
