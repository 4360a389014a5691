import { isDeepStrictEqual } from "node:util";
import { type Device, scope, type Tensor } from "@warpfuse/core";
import { disposeAll, mapTensors } from "@warpfuse/core/kit";
import { samplingSettings } from "@warpfuse/ops";
import { DEVICE_END_TOKENS, type Row } from "./Pass.ts";

/** One row for each sequence of a pass. A row of padding has the slot -1. */
export interface Requests {
  readonly slots: Tensor<"int32">;
  readonly limits: Tensor<"int32">;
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
  #written: { pages?: unknown; others?: unknown } = {};

  constructor(device: Device, rows: number, pages: number) {
    this.#tensors = scope(() => ({
      slots: device.empty([rows], "int32").fill(-1),
      limits: device.zeros([rows], "int32"),
      endTokens: device.zeros([rows, DEVICE_END_TOKENS], "int32"),
      settings: device.tensor(Array(rows).fill(GREEDY).flat(), [rows, GREEDY.length], "float32"),
      seeds: device.zeros([rows], "int64"),
      pageTable: device.zeros([rows, pages], "int32"),
    }));
  }

  /** Views of the first rows. Use it in a scope. */
  first(count: number): Requests {
    return mapTensors({ ...this.#tensors }, (it) => it.narrow(0, 0, count)) as unknown as Requests;
  }

  /** Writes `rows`, and padding up to `count`. Entries behind a row's own pages are never read. */
  write(rows: readonly Row[], count: number): void {
    const [pages, others] = [rows.map((it) => it.pages), [count, rows.map(({ pages, ...rest }) => rest)]];
    scope(() => {
      const { limits, endTokens, settings, seeds, pageTable } = this.first(rows.length);
      if (!isDeepStrictEqual(pages, this.#written.pages)) {
        const most = Math.max(...pages.map(({ length }) => length));
        pageTable.narrow(1, 0, most).write(pages.flatMap((it) => padded(it, most)));
      }
      if (isDeepStrictEqual(others, this.#written.others)) return;
      this.#tensors.slots.narrow(0, 0, count).write(
        padded(
          rows.map(({ slot }) => slot),
          count,
        ),
      );
      limits.write(rows.map(({ limit }) => limit));
      endTokens.write(rows.flatMap((it) => padded(it.endTokens, DEVICE_END_TOKENS)));
      settings.write(rows.flatMap(({ sampling: { seed, ...rest } }) => samplingSettings(rest)));
      seeds.write(rows.map(({ sampling }) => sampling.seed));
    });
    this.#written = { pages, others };
  }

  [Symbol.dispose](): void {
    disposeAll({ ...this.#tensors });
  }
}
