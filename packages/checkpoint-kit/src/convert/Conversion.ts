import {
  Device,
  device as defaultDevice,
  type FloatDType,
  type Tensor,
  type TensorEntry,
  type TensorListing,
  type UnreadableEntry,
  WarpfuseError,
} from "@warpfuse/core";
import {
  type Checkpoint,
  expectCallback,
  expectKeys,
  expectNoTensorLost,
  isAmongFiles,
  listed,
  loadEntries,
  roundUp,
  show,
  unexpected,
  type WrittenEntry,
  writeSafetensors,
} from "@warpfuse/core/kit";
import { mergedDescriptions } from "../headerDescriptions.ts";
import { type Choice, chooseLayers, type Patterns, patternsOf, type SkippedLayer } from "./chooseLayers.ts";

export interface ConversionOptions {
  /** Default: `device()`. */
  readonly device?: Device;
  /** Tests a layer's name. Default: every matrix but embedding tables and the language-model head. */
  readonly include?: Patterns;
  /** Layers to leave as they are, even if `include` matches them. */
  readonly exclude?: Patterns;
  /** Told of each matrix that is copied and not converted. */
  readonly onSkip?: (layer: SkippedLayer) => void;
  readonly onProgress?: (name: string, done: number, total: number) => void;
}

/** A tensor of the result, made when its turn comes to be written. */
export interface Part extends WrittenEntry {
  make(): Tensor | Promise<Tensor>;
}

const WEIGHT = ".weight";

/** Checks the options that every converter takes. `more` are the caller's own. */
export function checkConversion(target: string, options: ConversionOptions, more: readonly string[]): void {
  expectKeys("options", options as unknown, ["device", ...more, "include", "exclude", "onSkip", "onProgress"]);
  const { device, onSkip, onProgress } = options;
  if (device !== undefined && !(device instanceof Device)) throw unexpected("device", "a device", device);
  for (const name of ["include", "exclude"] as const) patternsOf(name, options[name]);
  expectCallback("onSkip", onSkip);
  expectCallback("onProgress", onProgress);
  if (typeof target !== "string" || target === "") throw unexpected("target", "a path", target);
}

/** A checkpoint on its way to another format, one tensor at a time. What is not converted is copied. */
export class Conversion {
  readonly device: Device;
  /** The weights to convert. */
  readonly chosen: ReadonlySet<TensorEntry>;
  readonly skipped: readonly SkippedLayer[];
  readonly #listing: TensorListing;
  readonly #onProgress: ConversionOptions["onProgress"];
  #done = 0;
  #total = 0;

  private constructor(
    listing: TensorListing,
    { chosen, skipped }: Awaited<ReturnType<typeof chooseLayers>>,
    options: ConversionOptions,
  ) {
    this.device = options.device ?? defaultDevice();
    const isChosen = ({ name }: TensorEntry) => name.endsWith(WEIGHT) && chosen.has(name.slice(0, -WEIGHT.length));
    this.chosen = new Set(listing.entries.filter(isChosen));
    this.skipped = skipped;
    this.#listing = listing;
    this.#onProgress = options.onProgress;
  }

  /** Chooses the layers of `checkpoint`, which was opened from `source`, by options that `checkConversion` passed. */
  static async plan(
    { source, target, checkpoint }: { source: string; target: string; checkpoint: Checkpoint },
    choice: Pick<Choice, "format" | "within">,
    options: ConversionOptions,
  ): Promise<Conversion> {
    // Quantising loses precision, so it never replaces the float checkpoint, or a shard of it.
    if (await isAmongFiles(target, checkpoint.paths))
      throw new WarpfuseError("ERR_ARGUMENT", `${target} is the input; write the quantised checkpoint to another file`);
    // An earlier conversion of the same tensors may be replaced, and no other checkpoint.
    const isConverted = (all: readonly string[]): boolean => all.some((it) => it.endsWith(".comfy_quant"));
    const isRewritten = (name: string): boolean =>
      checkpoint.holds(name.replace(/\.(weight_scale|comfy_quant)$/, WEIGHT));
    await expectNoTensorLost(target, (name, all) => isConverted(all) && isRewritten(name));
    const listing = checkpoint.list();
    const include = patternsOf("include", options.include);
    const exclude = patternsOf("exclude", options.exclude);
    const layers = await chooseLayers(listing, { ...choice, include, exclude });
    if (layers.chosen.size === 0) {
      const wanted = include.length > 0 ? ` that matches ${listed(include.map(String))}` : "";
      const [example] = layers.skipped.map(({ name, reason }) => `; ${show(name)} is skipped (${reason})`);
      throw new WarpfuseError("ERR_ARGUMENT", `${source} has no float matrix named *.weight${wanted}${example ?? ""}`);
    }
    for (const layer of layers.skipped) options.onSkip?.(layer);
    return new Conversion(listing, layers, options);
  }

  async #load(entry: TensorEntry): Promise<Tensor> {
    return (await loadEntries([entry], this.device))[0];
  }

  /** A chosen weight, in a dtype that kernels take. */
  async floatsOf(entry: TensorEntry): Promise<Tensor<FloatDType>> {
    using stored = await this.#load(entry);
    return (stored.dtype === "float64" ? stored.cast("float32") : stored.contiguous()) as Tensor<FloatDType>;
  }

  /** ComfyUI's description of a layer. */
  description(layer: string, fields: object): Part {
    const json = JSON.stringify(fields);
    const bytes = Buffer.from(json.padEnd(roundUp(json.length, 8)));
    const make = (): Tensor => this.device.fromBytes(bytes, [bytes.length], "uint8");
    return { name: `${layer}.comfy_quant`, dtype: "uint8", shape: [bytes.length], make };
  }

  /** What each of the source's tensors becomes. `convert` gives that for the chosen ones. */
  parts(convert: (layer: string, weight: TensorEntry) => Part[]): Part[][] {
    const copyOf = (entry: UnreadableEntry): Part[] => {
      const bytes = { ...entry, dtype: "uint8", shape: [entry.byteLength] } as const;
      return [{ ...bytes, copyOf: entry, make: () => this.#load(bytes) }];
    };
    const partsOf = (entry: TensorEntry): Part[] =>
      this.chosen.has(entry)
        ? convert(entry.name.slice(0, -WEIGHT.length), entry)
        : [{ ...entry, make: () => this.#load(entry) }];
    const groups = [...this.#listing.entries.map(partsOf), ...(this.#listing.unreadable ?? []).map(copyOf)];
    this.#total = groups.flat().length;
    return groups;
  }

  /** Writes some or all of `parts()` as one file, in their order. `defaults` go under the source's metadata. */
  write(path: string, parts: readonly Part[], defaults: Readonly<Record<string, string>> = {}): Promise<void> {
    return writeSafetensors(path, parts, { ...defaults, ...mergedDescriptions(this.#listing.metadata) }, (part) => {
      this.#onProgress?.(part.name, this.#done++, this.#total);
      return part.make();
    });
  }
}
