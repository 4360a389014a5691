// How far two sets of logits are apart. Each core takes a share of the rows, in a worker that runs this file.
import { once } from "node:events";
import { availableParallelism } from "node:os";
import { parentPort, Worker, workerData } from "node:worker_threads";
import type { Tensor } from "../packages/core/dist/index.js";
import type { AccuracyRow } from "./report/recordings.ts";

/** In memory that the workers share. */
export interface Logits {
  readonly values: Float32Array;
  readonly columns: number;
}

interface Share {
  readonly got: Logits;
  readonly want: Logits;
  readonly first: number;
  readonly stride: number;
}

/** Disposes the tensor. */
export async function takeLogits(tensor: Tensor): Promise<Logits> {
  using logits = tensor as Tensor<"float32">;
  const [rows, columns] = logits.shape;
  const values = new Float32Array(new SharedArrayBuffer(Float32Array.BYTES_PER_ELEMENT * rows * columns));
  values.set(await logits.toArray());
  return { values, columns };
}

/** One position's squared error and size, its KL divergence, and whether the likeliest tokens agree. */
function compareRow(got: Float32Array, want: Float32Array): number[] {
  let ourTop = 0;
  let theirTop = 0;
  for (let i = 0; i < want.length; i++) {
    if (got[i] > got[ourTop]) ourTop = i;
    if (want[i] > want[theirTop]) theirTop = i;
  }
  let error = 0;
  let size = 0;
  let ourTotal = 0;
  let theirTotal = 0;
  let gap = 0;
  for (let i = 0; i < want.length; i++) {
    const ours = got[i] - got[ourTop];
    const theirs = want[i] - want[theirTop];
    const weight = Math.exp(theirs);
    error += (got[i] - want[i]) ** 2;
    size += want[i] ** 2;
    ourTotal += Math.exp(ours);
    theirTotal += weight;
    gap += weight * (theirs - ours);
  }
  return [error, size, gap / theirTotal + Math.log(ourTotal / theirTotal), Number(ourTop === theirTop)];
}

const sumOf = (lists: readonly number[][]): number[] =>
  lists.reduce((sums, list) => sums.map((it, n) => it + list[n]), [0, 0, 0, 0]);

function compareShare({ got, want, first, stride }: Share): number[] {
  const rowOf = ({ values, columns }: Logits, row: number): Float32Array =>
    values.subarray(row * columns, (row + 1) * columns);
  const rows: number[][] = [];
  for (let row = first; row < want.values.length / want.columns; row += stride)
    rows.push(compareRow(rowOf(got, row), rowOf(want, row)));
  return sumOf(rows);
}

export async function compareLogits(
  got: Logits,
  want: Logits,
): Promise<Pick<AccuracyRow, "percent" | "millinats" | "sameTop" | "tokens">> {
  const stride = Math.min(availableParallelism(), 8);
  const shares = Array.from({ length: stride }, async (_, first) => {
    const share: Share = { got, want, first, stride };
    const [sums] = await once(new Worker(import.meta.filename, { workerData: share }), "message");
    return sums;
  });
  const [error, size, nats, sameTop] = sumOf(await Promise.all(shares));
  const tokens = want.values.length / want.columns;
  return { percent: 100 * Math.sqrt(error / size), millinats: (1000 * nats) / tokens, sameTop, tokens };
}

parentPort?.postMessage(compareShare(workerData));
