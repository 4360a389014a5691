import { DTYPES } from "@warpfuse/core";
import {
  ceilDiv,
  type Launch,
  type Operand,
  type Params,
  type PlannedCall,
  type Planner,
  type Program,
  shapeError,
  TensorMap,
} from "@warpfuse/core/kit";
import { type knobs, type Options, RUN_KEYS, type rules } from "./contract.ts";

type AttentionCall = PlannedCall<typeof rules, Options, typeof knobs>;
type ProgramName = (typeof knobs.program.values)[number];

// `Takes` of native/schedule.cuh.
const ALL = 0;
const PROMPTS = 1;
const OTHERS = 2;

/** The rows of a tile whose keys may be split. */
const FEW_ROWS = 64;
const LEAST_TILE_KEYS = 32;

/** An item this short ends about as soon as a split one could be merged. */
const FEW_KEYS = 1024;

/** The size of a `Work`. */
const WORK_WORDS = 12;

/** Fills a `Cache` of native/hopper_stages.cuh, from pages whose heads lie side by side or one after another. */
function cacheMap(cache: Operand, planner: Planner): Params {
  const [pages, pageSize, heads, size] = cache.shape;
  const groups = pageSize / 8;
  const panels = size / 64;
  const sideBySide = (it: Operand): Operand | undefined => it.reshaped([pages, groups, 8, heads * panels, 64]);
  const stacked = (it: Operand): Operand | undefined =>
    it.permute(0, 2, 1, 3).reshaped([pages, heads * groups, 8, panels, 64]);
  const view = planner.require(
    cache,
    "aligned pages of [pageSize, Hkv, D] or [Hkv, pageSize, D]",
    (it) => it.hasAlignedRows() && (sideBySide(it) ?? stacked(it)),
  );
  const isStacked = view.shape[1] > groups;
  return {
    map: new TensorMap(view.permute(0, 1, 3, 2, 4), [1, RUN_KEYS / 8, panels, 8], size >= 128),
    panelsPerHead: isStacked ? 0 : panels,
    groupsPerHead: isStacked ? groups : 0,
  };
}

/** Fills the `k` and `v` of a kernel's parameters. */
function cachesOf({ inputs: { kCache, vCache, kScale, vScale } }: AttentionCall, planner: Planner): Params {
  function cacheOf(cache: Operand, scales: Operand | undefined): Params | Operand {
    if (scales) return { codes: planner.alignedRows(cache), scales };
    return planner.isHopper ? cacheMap(cache, planner) : planner.alignedRows(cache);
  }
  return { k: cacheOf(kCache, kScale), v: cacheOf(vCache, vScale) };
}

function batchOf({ inputs: { q, kCache, pageTable, seqlensKv, cuSeqlensQ } }: AttentionCall, planner: Planner) {
  const [tokens, heads] = q.shape;
  const [pages, pageSize, keyHeads] = kCache.shape;
  const [count, mostPages] = pageTable.shape;
  return {
    cuSeqlensQ,
    seqlensKv,
    pageTable,
    count,
    tokens,
    keyHeads,
    group: heads / keyHeads,
    pages,
    pageShift: Math.log2(pageSize),
    mostKeys: mostPages * pageSize,
    badIndex: planner.faultFlag(
      "a sequence's rows, length or pages lie outside their tensors; WARPFUSE_CHECK=1 names it",
    ),
  };
}

/** The lengths are on the GPU, so only the shapes can decide. Every program is right for any lengths. */
function chooseProgram(rows: number, count: number, fillingRows: number): [ProgramName, reason: string] {
  if (rows <= FEW_ROWS * count) return ["few-rows", "a sequence has few rows, so its keys are split over the card"];
  if (count === 1 && rows >= fillingRows) return ["many-rows", "the one sequence has rows enough to fill the card"];
  return ["mixed", "prompts take whole row tiles, and the other sequences' keys are split"];
}

export function plan(call: AttentionCall, planner: Planner): Program<typeof knobs> {
  const { inputs, results, options, config } = call;
  const { isHopper } = planner;
  const batch = batchOf(call, planner);
  const size = inputs.q.shape[2];
  const rows = batch.tokens * batch.group;
  const isFp8 = inputs.kScale !== undefined;
  const usesTma = isHopper && !isFp8;
  // With room for FP8 codes, four portable blocks of the narrowest heads would pass an SM's 100 KiB.
  const blocks = planner.target.smCount * (isHopper ? 1 : Math.min(256 / size, isFp8 ? 3 : 4));
  // Whole tiles that fill half of the card are as fast as split ones, whose kernel has half the rows.
  const fillingRows = ceilDiv(blocks * (isHopper ? 128 : FEW_ROWS), 2 * batch.keyHeads);
  const [liked, reason] = chooseProgram(rows, batch.count, fillingRows);
  // Sharing K and V saves power, and so gains 4% under sustained load (H100; `warpfuse bench pagedAttention`).
  const { program = liked, cluster = 2, early = 2 } = config;

  const caches = cachesOf(call, planner);
  const [q, out] = [inputs.q, results.out].map((it) => planner.alignedRows(it));
  const scale = Math.max((options.scale ?? size ** -0.5) * Math.LOG2E, 2 ** -126);
  const whole = { out, lse: results.lse, partials: null, partialLse: null, slotRows: 0, slotQuads: 0 };
  const attention = (form: ProgramName, sharing: Params & { clusterSize: number }, written: Params): Launch => ({
    kernel: `${isHopper ? "hopper" : "portable"}.${form}.${q.dtype}.${size}${isFp8 ? ".fp8" : ""}`,
    grid: [blocks - (blocks % sharing.clusterSize)],
    clusterSize: sharing.clusterSize,
    params: {
      ...caches,
      ...(usesTma && { earlyTiles: early }),
      problem: {
        batch,
        q,
        scale,
        results: written,
        sharing: { fillingRows, fewRows: FEW_ROWS, fewKeys: FEW_KEYS, ...sharing },
      },
    },
  });

  function manyRows(): Launch[] {
    const sharing = { takes: program === "mixed" ? PROMPTS : ALL, clusterSize: usesTma ? cluster : 1, splits: null };
    return [attention("many-rows", sharing, whole)];
  }

  function fewRows(): Launch[] {
    const rowTiles = Math.min(rows, program === "mixed" ? batch.count * fillingRows : rows) / FEW_ROWS + batch.count;
    if (rowTiles * batch.keyHeads * ceilDiv(batch.mostKeys, LEAST_TILE_KEYS) >= 2 ** 32) {
      throw shapeError("the call could hold 2^32 tiles of keys; pass fewer sequences, or a narrower pageTable");
    }
    const slotRows = Math.min(rows, FEW_ROWS);
    const splits = planner.scratch("splits", [blocks, WORK_WORDS], "int32");
    const written = {
      ...whole,
      partials: planner.scratch("partial results", [2 * blocks, slotRows, size], "float32"),
      partialLse: planner.scratch("partial lse", [2 * blocks, slotRows], "float32"),
      slotRows,
      slotQuads: (slotRows * size) / 4,
    };
    const merging = { batch, results: written, splits, quadShift: Math.log2(size / 4), dtype: DTYPES.indexOf(q.dtype) };
    return [
      attention("few-rows", { takes: program === "mixed" ? OTHERS : ALL, clusterSize: 1, splits }, written),
      { kernel: "merge", grid: [blocks], params: merging },
    ];
  }

  const hasMany = program !== "few-rows";
  const hasFew = program !== "many-rows";
  return {
    name: program,
    reason: program === liked ? reason : "it was asked for",
    config: { program, ...(usesTma && hasMany && { cluster }), ...(usesTma && hasFew && { early }) },
    launches: [...(hasMany ? manyRows() : []), ...(hasFew ? fewRows() : [])],
  };
}
