// Shares the rows of a prefill out among the prompts.
import { PAGE_SIZE } from "../models/Cache.ts";
import { picturesIn, shiftAt } from "../models/Vision.ts";
import type { Admission, Run } from "./Admission.ts";
import type { Capacity } from "./fitCapacity.ts";
import type { PromptChunk, PromptWork, Start } from "./Pass.ts";
import type { Sequence } from "./Sequence.ts";

const rowsLeft = ({ length, filled }: Run): number => length - filled;

export const isDecoding = (run: Run): boolean => rowsLeft(run) === 0 && run.sequence.job.maxTokens > 0;

/**
 * How many rows each run gets, and the starts of the runs that are new. The oldest unfinished prompt always has half a
 * shared chunk. Short prompts, which fit into the other half, come next, and what they leave goes by age.
 */
function shareRows(
  admission: Admission,
  { shared, alone }: Capacity["rows"],
  decodingRows: number,
): [Map<Run, number>, Start[]] {
  const shares = new Map<Run, number>();
  const starts: Start[] = [];
  const beside = (): Run[] => [...shares.keys()];
  const unfinished = (most = Infinity): Run | undefined =>
    admission.running.find((run) => !shares.has(run) && rowsLeft(run) > 0 && rowsLeft(run) <= most);
  function started(run: Run | undefined): Run | undefined {
    if (run) starts.push(run.start);
    return run;
  }
  const nextByAge = (): Run | undefined => unfinished() ?? started(admission.admitNext(beside()));

  const oldest = nextByAge();
  const half = Math.ceil(shared / 2);
  const reserved = oldest ? Math.min(rowsLeft(oldest), half) : 0;
  if (oldest) shares.set(oldest, reserved);
  const total = admission.running.some(isDecoding) ? shared : alone;

  let shortRows = 0;
  for (const skipped = new Set<Sequence>(); ; ) {
    const most = Math.min(total - reserved - shortRows, shared - half);
    const run = started(admission.admitShort(most, beside(), skipped)) ?? unfinished(most);
    if (!run) break;
    // A chunk keeps one snapshot, and a second is not worth another chunk's wait.
    run.snapshotPoints = run.snapshotPoints.slice(-1);
    shares.set(run, rowsLeft(run));
    shortRows += rowsLeft(run);
  }

  // Short prompts wait for the whole pass, so with them it is no longer than it is beside decoding.
  let room = Math.max((shortRows > 0 ? shared - shortRows : total) - decodingRows, reserved);
  for (let run = oldest; run; run = room > 0 ? nextByAge() : undefined) {
    const [, secondPoint = Infinity] = run.snapshotPoints;
    const rows = Math.min(rowsLeft(run), room, secondPoint - PAGE_SIZE - run.filled);
    shares.set(run, rows);
    room -= rows;
  }
  return [shares, starts];
}

/** Moves a run past its next `rows` tokens. */
function cutChunk({ cache }: Admission, run: Run, rows: number): PromptChunk {
  const { sequence, lease, filled: first } = run;
  const end = first + rows;
  const [point] = run.snapshotPoints;
  const snapshotSlot = point <= end ? cache.takeSlot() : undefined;
  run.filled = end;
  run.snapshotPoints = run.snapshotPoints.filter((it) => it > end);
  return {
    ids: sequence.tokens.slice(first, end),
    first,
    shift: shiftAt(sequence.pictures, first),
    pictures: picturesIn(sequence.pictures, first, end + 1),
    pages: [...lease.pages],
    slot: lease.slot,
    keep: snapshotSlot === undefined ? undefined : { length: point, slot: snapshotSlot },
    next: sequence.tokens[end],
    firstRow: isDecoding(run) ? sequence.firstRowIn(lease) : undefined,
    promptLogprobs: sequence.pendingPromptLogprobs,
    wantsLogits: sequence.wantsLogits,
  };
}

/** The chunks of a pass that has `decodingRows` of replies, and the run of each, if any prompt can go on. */
export function planPrefill(
  admission: Admission,
  rows: Capacity["rows"],
  decodingRows: number,
): { work: PromptWork; runs: Run[] } | undefined {
  const [shares, starts] = shareRows(admission, rows, decodingRows);
  if (shares.size === 0) return undefined;
  const runs = [...shares.keys()];
  const chunks = [...shares].map(([run, count]) => cutChunk(admission, run, count));
  // Only now does the cache learn of the chunks, since no sequence of this pass can start from what the pass computes.
  for (const [n, run] of runs.entries()) {
    const { keep } = chunks[n];
    admission.publish(run, run.filled);
    if (keep) admission.cache.keepAt(run.lease, keep.length, { slot: keep.slot, accepted: 1 });
  }
  return { work: { starts, chunks }, runs };
}
