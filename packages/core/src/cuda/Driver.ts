import type { TensorMapFields } from "./TensorMap.ts";

export interface DeviceProperties {
  readonly name: string;
  readonly major: number;
  readonly minor: number;
  readonly smCount: number;
  readonly l2Bytes: number;
  readonly sharedMemoryPerBlock: number;
  readonly totalMemory: number;
}

export interface CustomFunction {
  readonly handle: number;
  readonly parameterBytes: readonly number[];
}

/** The exports of native/runtime.cpp. Addresses and handles are plain numbers. */
export interface Driver {
  driverLibraryError(): string | undefined;
  /** The newest CUDA that the driver supports: 13000 for 13.0. */
  driverVersion(): number;
  deviceCount(): number;
  deviceProperties(ordinal: number): DeviceProperties;
  /** Releases anything that the functions below made. */
  destroy(handle: number): void;

  freeBytes(ordinal: number): number;
  /** Undefined when the device is out of memory. */
  allocate(ordinal: number, bytes: number): number | undefined;
  reserveRange(ordinal: number, bytes: number): { handle: number; address: number };
  /** Maps `bytes` more at the range's end. False when the device is out of memory. */
  extendRange(ordinal: number, handle: number, bytes: number): boolean;
  allocatePinned(ordinal: number, bytes: number): { handle: number; buffer: ArrayBuffer };
  reportExternalBytes(change: number): void;
  /** The ordinal of the GPU that can reach the address, or -1. */
  ownerOfAddress(address: number): number;
  upload(ordinal: number, stream: number, address: number, bytes: Uint8Array): void;
  download(ordinal: number, stream: number, address: number, bytes: Uint8Array): void;

  createStream(ordinal: number): number;
  isIdle(ordinal: number, stream: number): boolean;
  recordEvent(ordinal: number, stream: number, timed: boolean): number;
  hasHappened(ordinal: number, event: number): boolean;
  blockUntil(ordinal: number, event: number): void;
  orderAfter(ordinal: number, stream: number, event: number): void;
  millisecondsBetween(ordinal: number, start: number, end: number): number;

  beginCapture(ordinal: number, stream: number): void;
  endCapture(ordinal: number, stream: number): number;
  instantiate(ordinal: number, graph: number): number;
  launchGraph(ordinal: number, stream: number, graph: number): void;
  /** Without `fields`, moves the map that is already there to `address`. */
  setTensorMap(ordinal: number, record: ArrayBuffer, offset: number, address: number, fields?: TensorMapFields): void;
  launch(ordinal: number, stream: number, record: ArrayBuffer): void;
  loadCustom(ordinal: number, cubin: Uint8Array, symbol: string): CustomFunction;
  /** `shape` is the grid's three sizes, the block's three, and the shared bytes. */
  launchCustom(
    ordinal: number,
    stream: number,
    handle: number,
    shape: readonly number[],
    values: readonly Uint8Array[],
  ): void;
}

/** One GPU, as a launch needs it. */
export interface Gpu {
  readonly driver: Driver;
  readonly ordinal: number;
  readonly info: { readonly smCount: number };
}
