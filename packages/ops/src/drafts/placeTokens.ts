import { type CommonOptions, defineOp, type OpMembers, type Results, type Tensor } from "@warpfuse/core";
import { expectDims, expectInteger, type TensorSpec } from "@warpfuse/core/kit";
import { expectBelow, INDEX } from "../indices.ts";
import { kernels } from "../kernels.ts";
import { expectFew, threadForEach } from "./threadForEach.ts";

export interface PlaceTokensInputs {
  /** `[B]`: each sequence's tokens. The last is the first to be placed. 0 is padding. */
  readonly lengths: Tensor<"int32">;
  /** `[B, most pages]` */
  readonly pageTable: Tensor<"int32">;
  /** `[B]`: added to a token's index to give its position. Default: 0. */
  readonly shifts?: Tensor<"int32"> | undefined;
}

/** Each is `[B, width]`. Padding has position 0, row -1 and no keys. */
export interface Places {
  readonly positions: Tensor<"int32">;
  /** For `ropeAppend`. */
  readonly cacheRows: Tensor<"int32">;
  /** How many keys the token sees, for `pagedAttention`. */
  readonly keys: Tensor<"int32">;
}

export interface PlaceTokensOptions extends CommonOptions<Partial<Places>> {
  readonly width: number;
  readonly pageSize: number;
}

export interface PlaceTokens extends OpMembers<PlaceTokensInputs, PlaceTokensOptions> {
  (inputs: PlaceTokensInputs, options: PlaceTokensOptions): Results<Places>;
}

const size = (value: unknown, name: string): number => expectInteger(name, value, 1, 2 ** 30);

function expectRoom(
  lengths: readonly number[] | Float64Array,
  pageTable: TensorSpec,
  { width, pageSize }: Pick<PlaceTokensOptions, "width" | "pageSize">,
): void {
  expectBelow("lengths", lengths, Math.max(pageTable.shape[1] * pageSize - width + 2, 1));
}

/** Where each sequence's last token, and the `width - 1` after it, go in a paged cache. */
export const placeTokens: PlaceTokens = defineOp({
  name: "placeTokens",
  inputs: { lengths: INDEX, pageTable: INDEX, shifts: { ...INDEX, optional: true } },
  options: { width: size, pageSize: size },
  knobs: {},
  kernels,

  check({ lengths, pageTable, shifts }, { width }) {
    expectDims("lengths", lengths, ["B"]);
    expectDims("pageTable", pageTable, [lengths.shape[0], "most pages"]);
    expectDims("shifts", shifts, lengths.shape);
    expectFew("positions", lengths.shape[0] * width);
    const spec = { dtype: "int32", shape: [lengths.shape[0], width] } as const;
    return { positions: spec, cacheRows: spec, keys: spec };
  },

  checkIndices: ({ pageTable }, read, options) => expectRoom(read("lengths"), pageTable, options),
  findFault: ({ lengths, pageTable }, options) => expectRoom(lengths.read(), pageTable, options),

  plan({ inputs, results, options: { width, pageSize } }, planner) {
    const [sequences, mostPages] = inputs.pageTable.shape;
    const params = { ...inputs, shifts: inputs.shifts ?? null, ...results, sequences, width, pageSize, mostPages };
    const pastEnd = planner.faultFlag("lengths must leave room in pageTable for the tokens that are placed");
    return threadForEach(sequences * width, "placeTokens", { ...params, pastEnd });
  },

  reference({ inputs: { lengths, pageTable, shifts }, results, options: { width, pageSize } }) {
    const shiftOf = shifts?.read();
    for (const [n, length] of lengths.read().entries()) {
      const pages = pageTable.select(0, n).read();
      const keys = new Float64Array(width).map((_, t) =>
        length > 0 && length + t <= pages.length * pageSize ? length + t : 0,
      );
      const rowOf = (at: number, page = pages[Math.floor(at / pageSize)]): number =>
        page >= 0 ? (page * pageSize + (at % pageSize)) | 0 : -1;
      results.positions.select(0, n).write(keys.map((it) => (it > 0 ? (it - 1 + (shiftOf?.[n] ?? 0)) | 0 : 0)));
      results.cacheRows.select(0, n).write(keys.map((it) => rowOf(it - 1)));
      results.keys.select(0, n).write(keys);
    }
  },
});
