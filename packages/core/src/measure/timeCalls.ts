import type { Device } from "../runtime/Device.ts";

const COLD_BYTES = 256 * 2 ** 20;
const MOST_SETS = 64;
const LEAST_LAUNCHES = 8;
const WARM_UP_REPLAYS = 2;
const REPLAYS = 15;

/** How many input sets keep a replay from being served out of L2. */
export function coldSetCount(bytesPerCall: number): number {
  return Math.max(2, Math.min(MOST_SETS, Math.ceil(COLD_BYTES / bytesPerCall)));
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** Microseconds per call: the median over replays of a graph that rotates through `calls`, one for each input set. */
export async function timeCalls(
  device: Device,
  calls: readonly (() => void)[],
  replays = REPLAYS,
  leastLaunches = LEAST_LAUNCHES,
): Promise<number> {
  const rounds = Math.ceil(leastLaunches / calls.length);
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
