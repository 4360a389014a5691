import { isDeepStrictEqual } from "node:util";
import { type Device, scope, type Tensor } from "@warpfuse/core";
import { disposeAll, mapTensors } from "@warpfuse/core/kit";
import { samplingSettings } from "@warpfuse/ops";
import { DEVICE_END_TOKENS, type Row } from "./Pass.ts";

/** One row for each sequence of a pass. A row of padding has the slot -1. */
export interface Requests {
  readonly slots: Tensor<"int32">;
  /** The slot again, or -1 for a sequence without a logit bias. */
  readonly biasRows: Tensor<"int32">;
  readonly limits: Tensor<"int32">;
  readonly shifts: Tensor<"int32">;
  readonly endTokens: Tensor<"int32">;
  readonly settings: Tensor<"float32">;
  readonly seeds: Tensor<"int64">;
  readonly pageTable: Tensor<"int32">;
}

const GREEDY = samplingSettings({ temperature: 0 });

function padded(values: readonly number[], length: number): number[] {
  return Array.from({ length }, (_, i) => values[i] ?? -1);
}

/** What the device knows of a pass's rows, at addresses that the graphs keep. Only what has changed is uploaded. */
export class RequestTable implements Disposable {
  readonly #tensors: Requests;
  /** What the last call wrote: the page table, which changes often, and all the rest. */
  #written: { pages?: unknown; rest?: unknown } = {};

  constructor(device: Device, rows: number, pages: number) {
    this.#tensors = scope(() => ({
      slots: device.empty([rows], "int32").fill(-1),
      biasRows: device.empty([rows], "int32").fill(-1),
      limits: device.zeros([rows], "int32"),
      shifts: device.zeros([rows], "int32"),
      endTokens: device.zeros([rows, DEVICE_END_TOKENS], "int32"),
      settings: device.tensor(Array(rows).fill(GREEDY).flat(), [rows, GREEDY.length], "float32"),
      seeds: device.zeros([rows], "int64"),
      pageTable: device.zeros([rows, pages], "int32"),
    }));
  }

  /** Views of `count` rows. Use it in a scope. */
  rows(first: number, count: number): Requests {
    return mapTensors({ ...this.#tensors }, (it) => it.narrow(0, first, count)) as unknown as Requests;
  }

  /** Writes `rows`, and padding up to `count`. */
  write(rows: readonly Row[], count: number): void {
    const pages = rows.map((row) => row.pages);
    const rest = { count, rows: rows.map(({ pages, ...row }) => row) };
    scope(() => {
      if (!isDeepStrictEqual(pages, this.#written.pages)) this.#writePages(pages);
      if (!isDeepStrictEqual(rest, this.#written.rest)) this.#writeRest(rows, count);
    });
    this.#written = { pages, rest };
  }

  [Symbol.dispose](): void {
    disposeAll({ ...this.#tensors });
  }

  /** Entries behind a row's own pages are never read. */
  #writePages(pages: readonly (readonly number[])[]): void {
    const most = Math.max(...pages.map(({ length }) => length));
    const used = this.#tensors.pageTable.narrow(0, 0, pages.length).narrow(1, 0, most);
    used.write(pages.flatMap((it) => padded(it, most)));
  }

  #writeRest(rows: readonly Row[], count: number): void {
    const withPadding = Array.from({ length: count }, (_, n) => rows.at(n));
    const { slots, biasRows } = this.rows(0, count);
    slots.write(withPadding.map((row) => row?.slot ?? -1));
    biasRows.write(withPadding.map((row) => (row?.isBiased ? row.slot : -1)));
    const { limits, shifts, endTokens, settings, seeds } = this.rows(0, rows.length);
    limits.write(rows.map(({ limit }) => limit));
    shifts.write(rows.map(({ shift = 0 }) => shift));
    endTokens.write(rows.flatMap((row) => padded(row.endTokens, DEVICE_END_TOKENS)));
    settings.write(rows.flatMap(({ sampling: { seed, ...rest } }) => samplingSettings(rest)));
    seeds.write(rows.map(({ sampling }) => sampling.seed));
  }
}
