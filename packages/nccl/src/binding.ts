import { WarpfuseError } from "@warpfuse/core";
import { attempt, expectArguments, loadAddon, openLibrary } from "@warpfuse/core/kit";

/** A native communicator. */
export type Handle = object;

interface JoinCall {
  readonly ordinal: number;
  readonly id: Uint8Array;
  readonly rank: number;
  readonly size: number;
  /** A watchdog aborts the communicator if one of the `nativeCalls` takes longer than this. */
  readonly limitMilliseconds: number;
  readonly nativeCalls: Int32Array;
}

export interface CollectiveCall {
  readonly source: number;
  readonly target: number;
  readonly count: number;
  readonly type: number;
  /** The reduction, or the root. */
  readonly argument?: number;
  readonly handle: Handle;
  readonly stream: number;
}

/** The exports of native/nccl.cpp. Numbers that they return are NCCL's statuses. */
export interface Nccl {
  open(path: string): string | undefined;
  uniqueId(bytes: Uint8Array): number;
  join(call: JoinCall): { status: number; handle: Handle };
  poll(handle: Handle): number;
  finalize(handle: Handle): number;
  abort(handle: Handle): void;
  destroy(handle: Handle): void;
  /** Whether the abort or the destruction has ended. They run on a thread of their own. */
  isOver(handle: Handle): boolean;
  explain(status: number): string;
  collective(name: string, call: CollectiveCall): number;
}

export const SUCCESS = 0;
export const IN_PROGRESS = 7;
/** Not one of NCCL's statuses: the communicator has been aborted or destroyed. */
export const ENDED = -1;
export const ID_BYTES = 128;

const NCCL = { name: "NCCL", file: "libnccl.so.2", variable: "WARPFUSE_NCCL", condaPackage: "nccl" };

let opened: Nccl | undefined;

export function nccl(): Nccl {
  if (opened) return opened;
  const addon = loadAddon<Nccl>(new URL("../lib/nccl.node", import.meta.url), "@warpfuse/nccl");
  openLibrary(NCCL, addon.open);
  opened = addon;
  return addon;
}

export function failure(message: string): WarpfuseError {
  return new WarpfuseError("ERR_COMMUNICATION", message);
}

/** A new communicator's id. One rank makes it, and stays running until all the others have joined with it. */
export function uniqueId(): Uint8Array {
  expectArguments("uniqueId", arguments, 0);
  return attempt("uniqueId", () => {
    const bytes = new Uint8Array(ID_BYTES);
    const status = nccl().uniqueId(bytes);
    if (status !== SUCCESS) throw failure(nccl().explain(status));
    return bytes;
  });
}
