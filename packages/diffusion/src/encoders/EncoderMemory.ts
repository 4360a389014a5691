import { type Device, scope, type Tensor } from "@warpfuse/core";
import { disposeAll } from "@warpfuse/core/kit";
import {
  type LoadWeightsOptions,
  loadWeights,
  type ResidualStream,
  type WeightSource,
  type WeightTable,
} from "@warpfuse/layers";
import type { RopeTable } from "@warpfuse/ops";
import type { StagedPass, Stages } from "@warpfuse/vision";
import type { Half } from "../models/networks.ts";
import { storedBytes } from "../models/weightSources.ts";

/** What all layers of a pass may share. */
export interface Shared extends RopeTable {
  readonly bias: Tensor<"float32">;
  readonly keyRanges: Tensor<"int32">;
  readonly keyMask: Tensor<"bool">;
}

/** A checked checkpoint, and its stages. */
export interface Part<Table> {
  readonly source: WeightSource;
  readonly table: Table;
}

/** A text encoder's forward pass, whose layers share those tensors. */
export type PassOf<Table extends Stages, Keys extends keyof Shared> = StagedPass<Table, Pick<Shared, Keys>>;

export interface Occasion {
  /** What the rest of the request needs on the device. */
  readonly reserve: number;
  /** Throws if the request must stop. */
  expectRunning(): void;
  onLoad(done: number, total: number): void;
}

type Stage = { readonly weights: unknown } & Disposable;

/** A pass knows its weights' types. */
const load: (table: WeightTable, source: WeightSource, options: LoadWeightsOptions) => Promise<Stage> = loadWeights;

/**
 * Activations take more than their sum, because blocks are split. A stage needs more room to stay than to avoid
 * leaving.
 */
const NEEDED = 1.25;
const WANTED = 1.75;

/** Enough for the largest stage, an embedding table, and its activations. */
const STAGE_BYTES = 1.5 * 2 ** 30;

/**
 * The encoders' weights on a device. A stage loads when it is needed, and stays if the request has room without it.
 * So on a small card the encoders pass through layer by layer, and the transformer never has to leave.
 */
export class EncoderMemory implements Disposable {
  readonly #device: Device;
  readonly #kept = new Map<WeightTable, Stage>();

  constructor(device: Device) {
    this.#device = device;
  }

  /** The gaps between kept stages are of no use to large activations, so only free memory counts. */
  #hasRoom(bytes: number): boolean {
    if (this.#device.memory().freeBytes < bytes) this.#device.trim();
    return this.#device.memory().freeBytes >= bytes;
  }

  /** Frees stages, the latest first, until the device has room for `bytes`. */
  makeRoom(bytes: number): void {
    for (const [table, loaded] of [...this.#kept].reverse()) {
      if (this.#hasRoom(NEEDED * bytes)) return;
      loaded[Symbol.dispose]();
      this.#kept.delete(table);
    }
  }

  [Symbol.dispose](): void {
    for (const loaded of this.#kept.values()) loaded[Symbol.dispose]();
    this.#kept.clear();
  }

  async run<Table extends Stages, Tensors>(
    { source, table: { first, layers, last } }: Part<Table>,
    pass: StagedPass<Table, Tensors>,
    { reserve, expectRunning, onLoad }: Occasion,
  ): Promise<Half> {
    const device = this.#device;
    const wanted = Math.max(reserve, STAGE_BYTES);
    const missing = [first, ...layers, last].filter((it) => !this.#kept.has(it));
    if (missing.length > 0) this.makeRoom(wanted);
    const total = storedBytes(missing, source);
    let done = 0;

    const withStage = async <T>(table: WeightTable, step: (weights: never) => T): Promise<T> => {
      const kept = this.#kept.get(table);
      const loaded = kept ?? (await load(table, source, { device }));
      try {
        if (!kept) {
          done = Math.min(done + storedBytes(table, source), total);
          onLoad(done, total);
        }
        expectRunning();
        if (!kept && !this.#kept.has(table) && this.#hasRoom(WANTED * wanted)) this.#kept.set(table, loaded);
        return scope(() => step(loaded.weights as never));
      } finally {
        if (this.#kept.get(table) !== loaded) loaded[Symbol.dispose]();
      }
    };

    const shared = await withStage(first, (weights) => pass.first(weights, device));
    let stream: ResidualStream = { x: shared.x };
    try {
      for (const [i, layer] of layers.entries()) {
        const before = stream;
        stream = await withStage(layer, (weights) => pass.layer(weights, before, shared, i));
        disposeAll(before);
      }
      return await withStage(last, (weights) => pass.last(weights, stream, shared));
    } finally {
      for (const it of [stream, shared]) disposeAll({ ...it });
    }
  }
}
