import { device as deviceNamed, WarpfuseError } from "@warpfuse/core";
import { listed, show, showShape } from "@warpfuse/core/kit";
import type * as FloatGemm from "@warpfuse/float-gemm";
import type * as Int8 from "@warpfuse/int8-gemm-bias";
import type * as W4a16 from "@warpfuse/w4a16-gemm";
import { installedKernels, UsageError } from "../installedKernels.ts";
import { printable, printJson, printTable, progress } from "../output.ts";

interface Flags {
  readonly output: string;
  readonly format?: "int8" | "fp8" | "int4";
  readonly group?: string;
  readonly rotate?: string;
  readonly include?: string[];
  readonly exclude?: string[];
  readonly device?: string;
  readonly json?: boolean;
}

type Layer = Int8.QuantizedLayer & FloatGemm.Fp8Layer & Partial<W4a16.Int4Layer>;

/** The setting that the table shows for each format. */
const SETTINGS = { int8: ["Rotation", "rotate"], fp8: ["Block", "block"], int4: ["Group", "group"] } as const;

const NAMES_SHOWN = 5;

function parsePattern(flag: string, pattern: string): RegExp {
  try {
    return new RegExp(pattern);
  } catch {
    throw new UsageError(`${flag} must be a regular expression, such as "blocks.*mlp", but is ${show(pattern)}`);
  }
}

async function libraryOf<Library>(wanted: string): Promise<Library> {
  const library = (await installedKernels()).find(({ name }) => name === wanted)?.library;
  if (library) return library as Library;
  throw new WarpfuseError("ERR_ARGUMENT", `quantize needs ${wanted}; install it`);
}

async function convert(
  source: string,
  { output, format = "int8", rotate, group }: Flags,
  options: Int8.ConversionOptions,
): Promise<Layer[]> {
  if (rotate !== undefined && format !== "int8") throw new UsageError("--rotate is for --format int8");
  if (group !== undefined && format !== "int4") throw new UsageError("--group is for --format int4");
  if (format === "int4") {
    const { quantizeCheckpointInt4 } = await libraryOf<typeof W4a16>("@warpfuse/w4a16-gemm");
    const size = group === undefined ? undefined : (Number(group) as W4a16.Int4Layer["group"]);
    return quantizeCheckpointInt4(source, output, { ...options, group: size });
  }
  if (format === "fp8") {
    return (await libraryOf<typeof FloatGemm>("@warpfuse/float-gemm")).quantizeCheckpointFp8(source, output, options);
  }
  const { quantizeCheckpoint } = await libraryOf<typeof Int8>("@warpfuse/int8-gemm-bias");
  return quantizeCheckpoint(source, output, { ...options, rotate: rotate === undefined ? undefined : Number(rotate) });
}

export async function quantize(source: string, flags: Flags): Promise<void> {
  const include = flags.include?.map((it) => parsePattern("--include", it));
  const exclude = flags.exclude?.map((it) => parsePattern("--exclude", it));

  using status = progress(source);
  const onProgress = (name: string, done: number, total: number): void => void progress(`${done + 1}/${total} ${name}`);
  const skipped: Int8.SkippedLayer[] = [];
  const layers = await convert(source, flags, {
    device: deviceNamed(flags.device),
    include,
    exclude,
    onSkip: (layer) => void skipped.push(layer),
    onProgress,
  });
  status[Symbol.dispose]();
  if (flags.json) return printJson({ layers, skipped });
  const [heading, setting] = SETTINGS[flags.format ?? "int8"];
  printTable(
    ["Layer", "Shape", heading, "Error"],
    layers.map((layer) => [
      layer.name,
      showShape(layer.shape),
      `${layer[setting] ?? ""}`,
      `${(100 * layer.error).toFixed(2)}%`,
    ]),
  );
  for (const reason of new Set(skipped.map((it) => it.reason))) {
    const group = skipped.filter((it) => it.reason === reason);
    const names = group.slice(0, NAMES_SHOWN).map((it) => show(it.name));
    if (group.length > NAMES_SHOWN) names.push(`${group.length - NAMES_SHOWN} more`);
    console.log(printable(`Skipped (${reason}): ${listed(names, "and")}`));
  }
}
