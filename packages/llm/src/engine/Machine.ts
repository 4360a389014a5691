import { type Device, scope, type Tensor } from "@warpfuse/core";
import { ceilDiv, disposeAll, roundUp } from "@warpfuse/core/kit";
import { type Cache, PAGE_SIZE } from "../models/Cache.ts";
import type { Decoder, Half } from "../models/Decoder.ts";
import type { DraftHead } from "../models/draftHead.ts";
import type { Capacity } from "./fitCapacity.ts";
import { MaskTable } from "./MaskTable.ts";
import { RequestTable } from "./RequestTable.ts";
import { sampledRowsUpTo } from "./stepShapes.ts";
import type { Tower } from "./Tower.ts";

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
  readonly tower?: Tower | undefined;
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
  /** The last pass's logits, and for each of their rows the token that was kept, or -1. */
  readonly logits: Tensor<"float32">;
  readonly tokens: Indices;
  /** By depth: `cuSeqlens` for sequences of a token and that many drafts each. */
  readonly bounds: Indices;
}

/** The cursors with their first `depth` drafts. Those behind them stay as they are: a stale draft is only rejected. */
export function cursorsUpTo({ cursors }: Machine, depth: number): Indices {
  return cursors.narrow(1, 0, CURSOR.drafts + depth);
}

export function createMachine(parts: ModelParts, capacity: Capacity): Machine {
  const { slots, requests, drafts, maxContext } = capacity;
  const { vocabulary, width } = parts.model.config;
  const device = parts.model.embeddings.device as Device;
  const rows = sampledRowsUpTo(capacity);
  const bounds = Array.from({ length: drafts + 1 }, (_, depth) =>
    Array.from({ length: requests + 1 }, (_, n) => n * (depth + 1)),
  );
  const tensors = scope(() => ({
    cursors: device.zeros([slots, CURSOR.drafts + drafts], "int32"),
    counts: device.zeros([slots, vocabulary], "int32"),
    biases: device.empty([slots, vocabulary], "float32"),
    hidden: device.zeros([rows, width], "bfloat16"),
    logits: device.empty([rows, roundUp(vocabulary, 8)], "float32").narrow(1, 0, vocabulary),
    tokens: device.empty([rows], "int32"),
    bounds: device.tensor(bounds.flat(), [drafts + 1, requests + 1], "int32"),
  }));
  const table = new RequestTable(device, requests, ceilDiv(maxContext + drafts, PAGE_SIZE));
  return { ...parts, ...tensors, table, masks: new MaskTable(device, rows, vocabulary) };
}

/** Frees what `createMachine` allocated. */
export function disposeMachine({ model, draftHead, cache, tower, table, masks, ...tensors }: Machine): void {
  table[Symbol.dispose]();
  masks[Symbol.dispose]();
  disposeAll(tensors);
}
