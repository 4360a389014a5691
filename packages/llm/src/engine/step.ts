// The device's work in a decoding step of the request table's first rows. All of it can be captured.
import { scope } from "@warpfuse/core";
import { copyRows, placeTokens } from "@warpfuse/ops";
import type { Batch } from "../models/Batch.ts";
import { PAGE_SIZE } from "../models/Cache.ts";
import { type Half, hiddenStates, logitsOf } from "../models/Decoder.ts";
import { emptyCursors, type Pending, proposeDrafts, verifyDrafts } from "./chooseTokens.ts";
import { CURSOR, cursorsUpTo, type Indices, type Machine } from "./Machine.ts";
import type { StepShape } from "./stepShapes.ts";

export interface DecodingRows extends Pending {
  /** Each sequence's last token and its drafts. */
  readonly batch: Batch;
}

/** Use it in a scope. */
export function readCursors(machine: Machine, { size, depth }: StepShape): DecodingRows {
  const requests = machine.table.rows(0, size);
  const { slots, pageTable, shifts } = requests;
  const cursors = emptyCursors(machine, size, depth);
  copyRows({ source: cursorsUpTo(machine, depth), target: cursors, from: slots });
  const width = depth + 1;
  const rows = size * width;
  const lengths = cursors.select(1, CURSOR.length);
  const placed = placeTokens({ lengths, pageTable, shifts }, { width, pageSize: PAGE_SIZE });
  const flat = (it: Indices): Indices => it.contiguous().reshape([rows]);
  const range = {
    rows,
    cuSeqlens: machine.bounds.select(0, depth).narrow(0, 0, size + 1),
    lengths: placed.keys.select(1, depth),
    pageTable,
    slots,
    accepted: cursors.select(1, CURSOR.accepted),
  };
  const batch = {
    ids: flat(cursors.narrow(1, CURSOR.token, width)),
    positions: flat(placed.positions),
    cacheRows: flat(placed.cacheRows),
    ranges: [range],
  };
  return { requests, lengths, drafts: cursors.narrow(1, CURSOR.drafts, depth), batch };
}

function advanceCursors(machine: Machine, { batch, ...pending }: DecodingRows, hidden: Half, isMasked: boolean): void {
  const { requests, drafts } = pending;
  const [size, depth] = drafts.shape;
  logitsOf(machine.model, hidden, machine.logits.narrow(0, 0, hidden.shape[0]));
  const next = emptyCursors(machine, size, machine.draftHead ? depth : 0);
  const { sampled, lastRows } = verifyDrafts(machine, pending, { firstRow: 0, isMasked, next });
  proposeDrafts(machine, { batch: { ...batch, ids: sampled }, hidden }, { requests, lastRows, next });
}

/** A whole step without token masks. */
export function step(machine: Machine, shape: StepShape): void {
  scope(() => {
    const inputs = readCursors(machine, shape);
    advanceCursors(machine, inputs, hiddenStates(machine.model, inputs.batch, machine.cache), false);
  });
}

/** The first half of a masked step: the forward pass, during which the host builds the masks. */
export function forwardHalf(machine: Machine, shape: StepShape): void {
  scope(() => {
    const hidden = hiddenStates(machine.model, readCursors(machine, shape).batch, machine.cache);
    machine.hidden.narrow(0, 0, hidden.shape[0]).copyFrom(hidden);
  });
}

/** The second half, from the logits on. */
export function samplingHalf(machine: Machine, shape: StepShape): void {
  scope(() => {
    const inputs = readCursors(machine, shape);
    advanceCursors(machine, inputs, machine.hidden.narrow(0, 0, inputs.batch.ids.shape[0]), true);
  });
}
