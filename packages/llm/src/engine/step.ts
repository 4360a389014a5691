// The device's work in a decoding step of the request table's first `count` rows. All of it can be captured.
import { scope } from "@warpfuse/core";
import { copyRows, placeTokens } from "@warpfuse/ops";
import type { Batch } from "../models/Batch.ts";
import { PAGE_SIZE } from "../models/Cache.ts";
import { type Half, hiddenStates, logitsOf } from "../models/Decoder.ts";
import { emptyCursors, type NewTokens, proposeDrafts, runDraftHead, verifyDrafts } from "./chooseTokens.ts";
import { CURSOR, type Indices, type Machine } from "./Machine.ts";
import type { Requests } from "./RequestTable.ts";

interface StepInputs {
  readonly requests: Requests;
  readonly lengths: Indices;
  readonly drafts: Indices;
  /** Each sequence's last token and its drafts. */
  readonly batch: Batch;
}

function readCursors(machine: Machine, count: number): StepInputs {
  const requests = machine.table.first(count);
  const { slots, pageTable } = requests;
  const cursors = emptyCursors(machine, count);
  copyRows({ source: machine.cursors, target: cursors, from: slots });
  const width = cursors.shape[1] - CURSOR.token;
  const lengths = cursors.select(1, CURSOR.length);
  const placed = placeTokens({ lengths, pageTable }, { width, pageSize: PAGE_SIZE });
  const flat = (it: Indices): Indices => it.contiguous().reshape([count * width]);
  const batch = {
    ids: flat(cursors.narrow(1, CURSOR.token, width)),
    positions: flat(placed.positions),
    cacheRows: flat(placed.cacheRows),
    cuSeqlens: machine.stepBounds.narrow(0, 0, count + 1),
    lengths: placed.keys.select(1, width - 1),
    pageTable,
    slots,
    accepted: cursors.select(1, CURSOR.accepted),
  };
  return { requests, lengths, drafts: cursors.narrow(1, CURSOR.drafts, width - 1), batch };
}

function advanceCursors(
  machine: Machine,
  { batch, ...inputs }: StepInputs,
  hidden: Half,
  isMasked: boolean,
): NewTokens {
  const { model } = machine;
  const logits = logitsOf(model, model.head, hidden);
  const { sampled, tokens, lastRows, next } = verifyDrafts(machine, { ...inputs, logits, isMasked });
  if (machine.draftHead) {
    proposeDrafts(machine, inputs.requests, runDraftHead(machine, { ...batch, ids: sampled }, hidden, lastRows), next);
  }
  copyRows({ source: next, target: machine.cursors, to: batch.slots });
  return { tokens, logits };
}

/** A whole step without token masks. */
export function step(machine: Machine, count: number): NewTokens {
  return scope(() => {
    const inputs = readCursors(machine, count);
    return advanceCursors(machine, inputs, hiddenStates(machine.model, inputs.batch, machine.cache), false);
  });
}

/** The first half of a masked step: the forward pass, during which the host builds the masks. */
export function forwardHalf(machine: Machine, count: number): void {
  scope(() => {
    const hidden = hiddenStates(machine.model, readCursors(machine, count).batch, machine.cache);
    machine.hidden.narrow(0, 0, hidden.shape[0]).copyFrom(hidden);
  });
}

/** The second half, from the logits on. */
export function samplingHalf(machine: Machine, count: number): NewTokens {
  return scope(() => {
    const inputs = readCursors(machine, count);
    return advanceCursors(machine, inputs, machine.hidden.narrow(0, 0, inputs.batch.ids.shape[0]), true);
  });
}
