import { type Device, scope, type Tensor } from "@warpfuse/core";
import { ceilDiv, disposeAll } from "@warpfuse/core/kit";
import { type Cache, PAGE_SIZE } from "../models/Cache.ts";
import type { Decoder, Half } from "../models/Decoder.ts";
import type { DraftHead } from "../models/draftHead.ts";
import type { Capacity } from "./fitCapacity.ts";
import { MaskTable } from "./MaskTable.ts";
import { RequestTable } from "./RequestTable.ts";

export type Indices = Tensor<"int32">;

/** The columns of a cursor, which says where a sequence stands between two passes. */
export const CURSOR = {
  /** Its length, or 0 once it has ended. */
  length: 0,
  /** How many tokens its last pass kept. */
  accepted: 1,
  /** The last of them, which the next step runs. */
  token: 2,
  /** The first of the drafts that follow that token. */
  drafts: 3,
} as const;

export interface ModelParts {
  readonly model: Decoder;
  readonly draftHead: DraftHead | undefined;
  readonly cache: Cache;
}

/** A model, and all that lasts on the device from one pass to the next. The graphs hold these addresses. */
export interface Machine extends ModelParts {
  readonly table: RequestTable;
  readonly masks: MaskTable;
  /** A cursor for each slot. */
  readonly cursors: Indices;
  /** `[slots, vocabulary]`: the token counts that penalties go by. */
  readonly counts: Indices;
  /** `[slots, vocabulary]`. Only the rows of sequences with a logit bias are written and read. */
  readonly biases: Tensor<"float32">;
  /** The hidden states that the first half of a masked step leaves for the second. */
  readonly hidden: Half;
  /** `cuSeqlens` for sequences of one row each, and for sequences of a step's rows each. */
  readonly singleBounds: Indices;
  readonly stepBounds: Indices;
}

export function createMachine(parts: ModelParts, { slots, requests, drafts, maxContext }: Capacity): Machine {
  const { vocabulary, width } = parts.model.config;
  const device = parts.model.embeddings.device as Device;
  const stepRows = requests * (drafts + 1);
  const boundsOf = (rows: number): Indices => {
    const bounds = Array.from({ length: requests + 1 }, (_, n) => n * rows);
    return device.tensor(bounds, [requests + 1], "int32");
  };
  const tensors = scope(() => ({
    cursors: device.zeros([slots, CURSOR.drafts + drafts], "int32"),
    counts: device.zeros([slots, vocabulary], "int32"),
    biases: device.empty([slots, vocabulary], "float32"),
    hidden: device.zeros([stepRows, width], "bfloat16"),
    singleBounds: boundsOf(1),
    stepBounds: boundsOf(drafts + 1),
  }));
  const table = new RequestTable(device, requests, ceilDiv(maxContext + drafts, PAGE_SIZE));
  return { ...parts, ...tensors, table, masks: new MaskTable(device, stepRows, vocabulary) };
}

/** Frees what `createMachine` allocated. */
export function disposeMachine({ model, draftHead, cache, table, masks, ...tensors }: Machine): void {
  table[Symbol.dispose]();
  masks[Symbol.dispose]();
  disposeAll(tensors);
}
