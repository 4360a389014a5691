import type { Layout } from "../tensor/Layout.ts";

/** What plans need to know about a device. The CPU has capability `[0, 0]` and no multiprocessors. */
export interface DeviceInfo {
  readonly name: string;
  readonly computeCapability: readonly [major: number, minor: number];
  readonly smCount: number;
  readonly l2Bytes: number;
  readonly sharedMemoryPerBlock: number;
  readonly totalMemory: number;
}

/** One allocation. CPU blocks get made-up addresses, so that alignment and overlap work as on a GPU. */
export interface Block {
  readonly address: number;
  bytes: number;
  buffer?: ArrayBuffer;
  /** The driver's name for a block that can grow. */
  readonly handle?: number;
}

/** The driver hands out large allocations in pages of this size. */
export const PAGE_BYTES = 2 ** 21;

/** A tensor's place in memory. */
export interface Region {
  readonly block: Block;
  readonly address: number;
  readonly layout: Layout;
}

/** A point in a stream's work. */
export interface Marker {
  /** Whether `waitWatchers` have a say in waits for it. */
  readonly isWatched?: boolean;
  isReached(): boolean;
  blockUntilReached(): void;
  /** Makes the later work of `stream` wait for this point. */
  holdBack(stream: number): void;
  millisecondsSince(start: Marker): number;
  destroy(): void;
}

export interface Recording {
  launch(stream: number): void;
  destroy(): void;
}

/** Host memory that the device copies to and from without blocking. */
export interface Staging extends Disposable {
  readonly bytes: Uint8Array;
}

/** What differs between the CPU and a GPU. A method that takes a stream only enqueues. */
export interface Backend {
  readonly kind: "cpu" | "cuda";
  readonly info: DeviceInfo;

  /** Undefined when the device is out of memory. */
  allocate(bytes: number): Block | undefined;
  /** An empty block, which `extend` grows without moving it. */
  reserve(): Block;
  /** False when the device is out of memory. */
  extend(block: Block, bytes: number): boolean;
  free(block: Block): void;
  freeBytes(): number;
  borrowStaging(bytes: number): Staging;

  createStream(): number;
  destroyStream(stream: number): void;
  isIdle(stream: number): boolean;
  mark(stream: number, timed?: boolean): Marker;
  beginCapture(stream: number): void;
  endCapture(stream: number): Recording;

  upload(stream: number, target: Region, byteOffset: number, bytes: Uint8Array): void;
  download(stream: number, source: Region, byteOffset: number, bytes: Uint8Array): void;
  /** Casts if the dtypes differ. */
  copy(stream: number, target: Region, source: Region): void;
  fill(stream: number, target: Region, element: Uint8Array): void;
  randn(stream: number, target: Region, seed: number, deviation: number): void;
}
