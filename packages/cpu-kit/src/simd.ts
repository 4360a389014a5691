import { readFileSync } from "node:fs";
import type { CodeFormat } from "./CodedMatrix.ts";

/** The exports of assembly/index.ts, which documents them. */
export interface Simd extends Record<CodeFormat, (target: number, source: number, count: number) => void> {
  readonly memory: { readonly buffer: ArrayBuffer };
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
  Memory: new (pages: { initial: number }) => object;
  Instance: new (module: object, imports: object) => { exports: Simd };
};

const PAGE_BYTES = 2 ** 16;

/** Enough for most models' GEMMs. A page costs nothing until it is touched. */
const LEAST_PAGES = 64;

let compiled: object | undefined;
let instance: Simd | undefined;

/**
 * This thread's instance, with at least `bytes` of memory. A program that stays on the GPU never makes one.
 * One that is too small is replaced: growing would detach its buffer, after which V8 checks every access to every
 * typed array of the thread.
 */
export function simdWithMemory(bytes: number): Simd {
  if (instance && instance.memory.buffer.byteLength >= bytes) return instance;
  compiled ??= new WebAssembly.Module(readFileSync(new URL("simd.wasm", import.meta.url)));
  const memory = new WebAssembly.Memory({ initial: Math.max(Math.ceil(bytes / PAGE_BYTES), LEAST_PAGES) });
  instance = new WebAssembly.Instance(compiled, { env: { memory } }).exports;
  return instance;
}
