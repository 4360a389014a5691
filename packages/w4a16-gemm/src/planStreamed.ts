// The plan of streamed.cu.
import { ceilDiv, type Planner, type Program, TensorMap } from "@warpfuse/core/kit";
import { mostClusters, wholeVectors } from "#gemm-kit";
import { knobs } from "./knobs.ts";
import type { PackedGemm, W4Config } from "./PackedGemm.ts";

/** The tokens of each kernel, and the nanoseconds in which a warpgroup multiplies one step (H200). */
const KERNELS = [
  { tokens: 16, multiplyNanoseconds: 270 },
  { tokens: 32, multiplyNanoseconds: 330 },
  { tokens: 64, multiplyNanoseconds: 430 },
] as const;

export const MOST_STREAMED_ROWS = 64;

const STEP_DEPTH = 256;
const STEP_BYTES = STEP_DEPTH / 2;
const FIXED_BYTES = 3072;
const MOST_STAGES = 16;
const MOST_GROUPS = 5;
const GROUP_ROWS = 64;

/** What an SM reads from L2, and what a tile takes to start and to end (H200). */
const BYTES_PER_NANOSECOND = 70;
const FIXED_NANOSECONDS = { block: 4000, cluster: 5500 };

/** The bytes of weights that a block asks for ahead of its work. More would only queue in DRAM. */
const BYTES_IN_FLIGHT = 80 * 1024;

/** Over half of an SM's shared memory, because two blocks on one SM would leave another idle. */
const LEAST_SHARED_BYTES = 120 * 1024;

/** With so few stages, clusters of the smallest kernel leave room for the next kernel's to start beside them. */
const STAGES_OF_SMALL_CLUSTERS = 3;

interface Tiling {
  readonly height: NonNullable<W4Config["height"]>;
  readonly split: NonNullable<W4Config["split"]>;
  readonly nanoseconds: number;
}

/** From the fastest to the slowest. */
function tilingsOf(
  { rows, weightRows }: PackedGemm,
  multiplyNanoseconds: number,
  steps: number,
  smCount: number,
): Tiling[] {
  const splits = knobs.split.values.filter((it) => it <= steps);
  const tilings = splits.flatMap((split) =>
    knobs.height.values.map((height) => {
      const waves = ceilDiv(ceilDiv(weightRows, height), mostClusters(smCount, split));
      const loads = ((height + 4 * rows) * STEP_BYTES) / BYTES_PER_NANOSECOND;
      // Multiplying and loading overlap, but for about a tenth of the shorter.
      const both = [ceilDiv(height, GROUP_ROWS) * multiplyNanoseconds, loads];
      const step = Math.max(...both) + Math.min(...both) / 10;
      const fixed = split > 1 ? FIXED_NANOSECONDS.cluster : FIXED_NANOSECONDS.block;
      return { height, split, nanoseconds: waves * (ceilDiv(steps, split) * step + fixed) };
    }),
  );
  return tilings.sort((a, b) => a.nanoseconds - b.nanoseconds);
}

export function planStreamed(gemm: PackedGemm, asked: W4Config, planner: Planner): Program<typeof knobs> {
  const { rows, weightRows, depth, weight, epilogue } = gemm;
  const { smCount, sharedMemoryPerBlock } = planner.target;
  const { tokens, multiplyNanoseconds } = KERNELS.find((it) => rows <= it.tokens) ?? KERNELS[2];
  const steps = ceilDiv(depth, STEP_DEPTH);
  const tilings = tilingsOf(gemm, multiplyNanoseconds, steps, smCount);
  const agrees = (it: Tiling): boolean =>
    (asked.height ?? it.height) === it.height && (asked.split ?? it.split) === it.split;
  const { height, split } = tilings.find(agrees) ?? tilings[0];

  const teamGroups = ceilDiv(height, GROUP_ROWS);
  const teams = 2 * teamGroups <= MOST_GROUPS ? 2 : 1;
  const isSmall = tokens === 16 && split > 1 && teams === 1;
  const { prefetch = isSmall ? 0 : 128 } = asked;
  const codeBytes = height * STEP_BYTES;
  const stageBytes = codeBytes + 2 * tokens * STEP_DEPTH;
  const eights = height / 16;
  const share = ceilDiv(eights, split);
  const sumsBytes = split * teams * tokens * (64 * share + 16);
  const otherBytes = FIXED_BYTES + (tokens > 16 ? 0 : sumsBytes);
  const fitting = Math.floor((sharedMemoryPerBlock - otherBytes) / stageBytes);
  // Each team needs a stage that lands while it works on another.
  const ample = Math.max(2 + teams, ceilDiv(BYTES_IN_FLIGHT, codeBytes));
  const wanted = Math.min(MOST_STAGES, fitting, isSmall ? STAGES_OF_SMALL_CLUSTERS : ample);
  const stages = wanted - (wanted % teams);
  const sharedBytes = Math.max(
    otherBytes + stages * stageBytes,
    FIXED_BYTES + sumsBytes,
    isSmall ? 0 : LEAST_SHARED_BYTES,
  );
  const params = {
    a: new TensorMap(gemm.a, [tokens]),
    codes: gemm.halvesOf(gemm.weights).map((it) => new TensorMap(it, [height / 2])),
    weight,
    out: wholeVectors(gemm.out, planner),
    epilogue,
    eights,
    share,
    teams,
    splitBits: Math.log2(split),
    steps,
    stages,
    earlySteps: prefetch / STEP_BYTES,
  };
  const tiles = ceilDiv(weightRows, height);
  const launch = {
    kernel: `streamed.${gemm.format}.${tokens}`,
    grid: [split, tiles] as const,
    threads: 128 * teams * teamGroups + (tokens === 64 ? 128 : 32),
    clusterSize: split,
    sharedBytes,
    params,
  };
  return {
    name: "streamed",
    reason: `with ${rows} rows, reading the weights takes the time: ${tiles * split} blocks read ${tiles} tiles`,
    config: { tile: "streamed", height, split, prefetch },
    launches: [launch],
  };
}
