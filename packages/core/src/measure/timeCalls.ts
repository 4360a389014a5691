import type { Device } from "../runtime/Device.ts";
import type { Graph } from "../runtime/Graph.ts";

const COLD_BYTES = 256 * 2 ** 20;
const MOST_SETS = 64;
const LEAST_LAUNCHES = 8;
const WARM_UP_REPLAYS = 2;
const REPLAYS = 15;
const SUSTAINED_MILLISECONDS = 500;

/** How many input sets keep a replay from being served out of L2. */
export function coldSetCount(bytesPerCall: number): number {
  return Math.max(2, Math.min(MOST_SETS, Math.ceil(COLD_BYTES / bytesPerCall)));
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** A graph that rotates through `calls`, and how many it holds. */
function rotation(device: Device, calls: readonly (() => void)[], leastLaunches: number): Graph<number> {
  const rounds = Math.ceil(leastLaunches / calls.length);
  return device.capture(() => {
    for (let round = 0; round < rounds; round++) for (const call of calls) call();
    return rounds * calls.length;
  });
}

/** Microseconds per call: the median over replays of a graph that rotates through `calls`, one for each input set. */
export async function timeCalls(
  device: Device,
  calls: readonly (() => void)[],
  replays = REPLAYS,
  leastLaunches = LEAST_LAUNCHES,
): Promise<number> {
  using graph = rotation(device, calls, leastLaunches);
  const stream = device.currentStream;
  const samples: number[] = [];
  for (let replay = 0; replay < WARM_UP_REPLAYS + replays; replay++) {
    const start = stream.record();
    graph.replay();
    samples.push(await stream.record().elapsedSince(start));
  }
  return (1000 * median(samples.slice(WARM_UP_REPLAYS))) / graph.result;
}

/**
 * Microseconds per call at the card's power limit, where a model holds it: half a second of unbroken replays, after as
 * long again to settle. A short burst of tensor-core work runs at a higher clock, and is up to a fifth faster.
 */
export async function timeSustained(
  device: Device,
  calls: readonly (() => void)[],
  leastLaunches = LEAST_LAUNCHES,
): Promise<number> {
  using graph = rotation(device, calls, leastLaunches);
  const stream = device.currentStream;
  async function millisecondsOfEach(replays: number): Promise<number> {
    for (let i = 0; i < replays; i++) graph.replay();
    const start = stream.record();
    for (let i = 0; i < replays; i++) graph.replay();
    return (await stream.record().elapsedSince(start)) / replays;
  }
  const replays = Math.max(1, Math.round(SUSTAINED_MILLISECONDS / (await millisecondsOfEach(1))));
  return (1000 * (await millisecondsOfEach(replays))) / graph.result;
}
