import { WarpfuseError } from "@warpfuse/core";
import { showBytes } from "@warpfuse/core/kit";
import {
  checkWeights,
  type Loaded,
  type LoadWeightsOptions,
  loadedBytes,
  loadWeights,
  roomOn,
  type StoredFormats,
  type WeightSource,
  type WeightTable,
} from "@warpfuse/layers";
import type { Autoencoder, Blueprint, NetworkOptions, Transformer, WeightGroup } from "./networks.ts";
import { changed, storedBytes, withCastsUndone, withFloatInputs } from "./weightSources.ts";

/** What the transformer was assembled from, so that it can be assembled again with LoRAs. */
export interface TransformerOrigin {
  readonly blueprint: Blueprint<Transformer>;
  readonly loaded: <Table extends WeightTable>(table: Table) => Loaded<Table>;
  readonly options: NetworkOptions & Pick<LoadWeightsOptions, "device">;
  /** Of both networks' weights, and of the transformer's blocks alone. */
  readonly bytes: number;
  readonly blockBytes: number;
}

export interface Networks {
  readonly transformer: Transformer;
  readonly origin: TransformerOrigin;
  readonly vae: Autoencoder;
  readonly owned: readonly Disposable[];
}

export type LoadNetworksOptions = NetworkOptions &
  Pick<LoadWeightsOptions, "device" | "quantize" | "onProgress" | "signal">;

interface StoredNetwork<Network> {
  readonly blueprint: Blueprint<Network>;
  readonly source: WeightSource;
}

interface CheckedGroup extends WeightGroup {
  readonly source: WeightSource;
  readonly formats: StoredFormats;
}

type Weights = { readonly weights: unknown } & Disposable;

/** A blueprint knows its weights' types. */
const load: (table: WeightTable, source: WeightSource, options: LoadWeightsOptions) => Promise<Weights> = loadWeights;

async function checkedGroups({ blueprint, source: stored }: StoredNetwork<unknown>): Promise<CheckedGroup[]> {
  const tables = blueprint.groups.map((it) => it.table);
  const source = withCastsUndone(stored, { keepsCodes: blueprint.groups.some((it) => it.isQuantizable) });
  const formats = await checkWeights(tables, source, blueprint.unread);
  return blueprint.groups.map((group) => {
    const prepared = group.prepare ? changed(source, group.prepare) : source;
    return { ...group, formats, source: group.isQuantizable ? prepared : withFloatInputs(prepared) };
  });
}

const sum = (values: readonly number[]): number => values.reduce((total, it) => total + it, 0);

function bytesOf(groups: readonly CheckedGroup[], quantize: LoadNetworksOptions["quantize"]): number {
  return sum(groups.map((it) => loadedBytes(it.table, it.isQuantizable ? quantize : undefined, it.formats)));
}

function expectRoom(groups: readonly CheckedGroup[], { device, quantize }: LoadNetworksOptions): void {
  const bytes = bytesOf(groups, quantize);
  const room = roomOn(device);
  if (bytes <= room.bytes) return;
  const advice = quantize || groups.some((it) => it.formats.size > 0) ? "" : '; try quantize: "int8"';
  const sizes = `its weights take ${showBytes(bytes)}, and ${room.name} has room for ${showBytes(room.bytes)}`;
  throw new WarpfuseError("ERR_OUT_OF_MEMORY", `the model is too large: ${sizes}${advice}`);
}

/** Both checkpoints are checked before a weight is read, and a failure frees everything. */
export async function loadNetworks(
  transformer: StoredNetwork<Transformer>,
  vae: StoredNetwork<Autoencoder>,
  options: LoadNetworksOptions,
): Promise<Networks> {
  const { device, quantize, attention, onProgress, signal } = options;
  const groups = [...(await checkedGroups(transformer)), ...(await checkedGroups(vae))];
  expectRoom(groups, options);

  const sizes = groups.map((it) => storedBytes(it.table, it.source));
  const loaded = new Map<WeightTable, Weights>();
  try {
    for (const [i, { table, source, isQuantizable }] of groups.entries()) {
      const before = sum(sizes.slice(0, i));
      const weights = await load(table, source, {
        device,
        signal,
        onProgress: (done, total) => onProgress?.(before + Math.round((sizes[i] * done) / total), sum(sizes)),
        ...(isQuantizable && { quantize, fp8Scales: "rows" }),
      });
      loaded.set(table, weights);
    }
    const weightsOf = <Table extends WeightTable>(table: Table): Loaded<Table> =>
      loaded.get(table)?.weights as Loaded<Table>;
    return {
      transformer: transformer.blueprint.assemble(weightsOf, { attention }),
      origin: {
        blueprint: transformer.blueprint,
        loaded: weightsOf,
        options: { device, attention },
        bytes: bytesOf(groups, quantize),
        blockBytes: bytesOf(
          groups.filter((it) => it.isQuantizable),
          quantize,
        ),
      },
      vae: vae.blueprint.assemble(weightsOf, { attention }),
      owned: [...loaded.values()],
    };
  } catch (error) {
    for (const it of loaded.values()) it[Symbol.dispose]();
    throw error;
  } finally {
    // The blocks that tensors passed through have sizes that nothing will ask for again.
    device.trim();
  }
}
