import { WarpfuseError } from "@warpfuse/core";
import { attempt, expectArguments, loadAddon, openLibrary } from "@warpfuse/core/kit";

export interface CollectiveCall {
  readonly source: number;
  readonly target: number;
  readonly count: number;
  readonly type: number;
  /** The reduction, or the root. */
  readonly argument?: number;
  readonly handle: number;
  readonly stream: number;
}

/** The exports of native/nccl.cpp. Numbers that they return are NCCL's statuses. */
export interface Nccl {
  open(path: string): string | undefined;
  uniqueId(bytes: Uint8Array): number;
  join(ordinal: number, id: Uint8Array, rank: number, size: number): { status: number; handle: number };
  poll(handle: number): number;
  abort(handle: number): number;
  finalize(handle: number): number;
  /** Gives a function that tells whether it is over. */
  destroy(handle: number): () => boolean;
  explain(status: number): string;
  collective(name: string, call: CollectiveCall): number;
}

export const SUCCESS = 0;
export const IN_PROGRESS = 7;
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
