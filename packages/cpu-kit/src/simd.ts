import { readFileSync } from "node:fs";
import type { CodeFormat } from "./CodedMatrix.ts";

/** The exports of assembly/index.ts, which documents them. */
export interface Simd extends Record<CodeFormat, (target: number, source: number, count: number) => void> {
  readonly memory: { readonly buffer: ArrayBuffer; grow(pages: number): void };
  scaleGroups(values: number, scales: number, count: number, width: number): void;
  shiftGroups(values: number, zeros: number, count: number, width: number): void;
  zeroVector(address: number): void;
  decayAndAdd(matrix: number, decay: number, column: number, row: number, rows: number, rowBytes: number): void;
  multiplyTile(
    areIntegers: boolean,
    out: number,
    a: number,
    weights: number,
    rows: number,
    columns: number,
    rowBytes: number,
    stride: number,
  ): void;
}

// TypeScript declares this global only together with the DOM.
declare const WebAssembly: {
  Module: new (bytes: Uint8Array) => object;
  Instance: new (module: object) => { exports: Simd };
};

const PAGE_BYTES = 2 ** 16;

let instance: Simd | undefined;

/** This thread's instance, with at least `bytes` of memory. A program that stays on the GPU never makes one. */
export function simdWithMemory(bytes: number): Simd {
  instance ??= new WebAssembly.Instance(new WebAssembly.Module(readFileSync(new URL("simd.wasm", import.meta.url))))
    .exports;
  const missing = bytes - instance.memory.buffer.byteLength;
  if (missing > 0) instance.memory.grow(Math.ceil(missing / PAGE_BYTES));
  return instance;
}
