import type { Device } from "../runtime/Device.ts";

const COLD_BYTES = 256 * 2 ** 20;
const MOST_SETS = 64;
const LEAST_LAUNCHES = 8;
const WARM_UP_REPLAYS = 2;
const REPLAYS = 15;

/** Enough to pick the few of many configs that are worth timing in full. */
const BRIEF_REPLAYS = 3;

/** How many input sets keep a replay from being served out of L2. */
export function coldSetCount(bytesPerCall: number): number {
  return Math.max(2, Math.min(MOST_SETS, Math.ceil(COLD_BYTES / bytesPerCall)));
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** Microseconds per call: the median over replays of a graph that rotates through `calls`, one for each input set. */
export async function timeCalls(device: Device, calls: readonly (() => void)[], isBrief = false): Promise<number> {
  const [rounds, replays] = isBrief ? [1, BRIEF_REPLAYS] : [Math.ceil(LEAST_LAUNCHES / calls.length), REPLAYS];
  using graph = device.capture(() => {
    for (let round = 0; round < rounds; round++) for (const call of calls) call();
  });
  const stream = device.currentStream;
  const samples: number[] = [];
  for (let replay = 0; replay < WARM_UP_REPLAYS + replays; replay++) {
    const start = stream.record();
    graph.replay();
    samples.push(await stream.record().elapsedSince(start));
  }
  return (1000 * median(samples.slice(WARM_UP_REPLAYS))) / (rounds * calls.length);
}
