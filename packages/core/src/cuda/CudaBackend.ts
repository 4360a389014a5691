import {
  type Backend,
  type Block,
  type DeviceInfo,
  type Marker,
  PAGE_BYTES,
  type Recording,
  type Region,
  type Staging,
} from "../runtime/Backend.ts";
import type { SharedWords } from "../runtime/Faults.ts";
import { poll, waitWatchers } from "../runtime/reached.ts";
import type { Driver } from "./Driver.ts";
import { coreKernels, planCopy, planFill, planRandn } from "./elementwise.ts";
import { type Launch, roundUp } from "./Launch.ts";
import { commonAlignment, Operand, VECTOR_BYTES } from "./Operand.ts";
import { PackedLaunch } from "./PackedLaunch.ts";

const SMALLEST_STAGING = 2 ** 16;
const MOST_CACHED_LAUNCHES = 1024;

interface CudaEvent extends Marker {
  readonly event: number;
}

export class CudaBackend implements Backend {
  readonly kind = "cuda";
  readonly driver: Driver;
  readonly ordinal: number;
  readonly info: DeviceInfo;
  /** Pinned buffers by size. They are slow to make and freeing one waits for the GPU, so they are kept. */
  readonly #staging = new Map<number, Uint8Array[]>();
  readonly #launches = new Map<string, PackedLaunch[]>();

  constructor(driver: Driver, ordinal: number, info: DeviceInfo) {
    this.driver = driver;
    this.ordinal = ordinal;
    this.info = info;
  }

  /** Destructors run from finalizers, which must not throw. A faulted GPU is reported by the next call instead. */
  #destroy(handle: number): void {
    try {
      this.driver.destroy(handle);
    } catch {}
  }

  freeBytes(): number {
    return this.driver.freeBytes(this.ordinal);
  }

  allocate(bytes: number): Block | undefined {
    const address = this.driver.allocate(this.ordinal, bytes);
    if (address === undefined) return undefined;
    this.driver.reportExternalBytes(bytes);
    return { address, bytes };
  }

  reserve(): Block {
    return { ...this.driver.reserveRange(this.ordinal, roundUp(this.info.totalMemory, PAGE_BYTES)), bytes: 0 };
  }

  extend(block: Block, bytes: number): boolean {
    const more = roundUp(bytes, PAGE_BYTES) - block.bytes;
    if (bytes > this.info.totalMemory || !this.driver.extendRange(this.ordinal, block.handle as number, more)) {
      return false;
    }
    this.driver.reportExternalBytes(more);
    block.bytes += more;
    return true;
  }

  free({ address, bytes, handle = address }: Block): void {
    this.#destroy(handle);
    this.driver.reportExternalBytes(-bytes);
  }

  /** Whether this GPU can reach both ends of a foreign block. */
  owns({ address, bytes }: Block): boolean {
    return bytes === 0 || [address, address + bytes - 1].every((at) => this.driver.ownerOfAddress(at) === this.ordinal);
  }

  borrowStaging(atLeast: number): Staging {
    const size = 2 ** Math.ceil(Math.log2(Math.max(atLeast, SMALLEST_STAGING)));
    const shelf = this.#staging.get(size) ?? [];
    this.#staging.set(size, shelf);
    const bytes = shelf.pop() ?? new Uint8Array(this.driver.allocatePinned(this.ordinal, size).buffer);
    return { bytes, [Symbol.dispose]: () => void shelf.push(bytes) };
  }

  /** Zeros that live as long as the process. Pinned memory has the same address on the device. */
  shareWords(count: number): SharedWords {
    const { handle, buffer } = this.driver.allocatePinned(this.ordinal, count * Int32Array.BYTES_PER_ELEMENT);
    return { address: handle, words: new Int32Array(buffer).fill(0) };
  }

  createStream(): number {
    return this.driver.createStream(this.ordinal);
  }

  destroyStream(stream: number): void {
    this.#destroy(stream);
  }

  isIdle(stream: number): boolean {
    return this.driver.isIdle(this.ordinal, stream);
  }

  mark(stream: number, timed = false): CudaEvent {
    const { driver, ordinal } = this;
    const event = driver.recordEvent(ordinal, stream, timed);
    const marker: CudaEvent = {
      event,
      isWatched: true,
      isReached: () => driver.hasHappened(ordinal, event),
      blockUntilReached() {
        const start = performance.now();
        while (!poll(marker, start)) if (waitWatchers.size === 0) driver.blockUntil(ordinal, event);
      },
      holdBack: (other) => driver.orderAfter(ordinal, other, event),
      millisecondsSince: (start) => driver.millisecondsBetween(ordinal, (start as CudaEvent).event, event),
      destroy: () => this.#destroy(event),
    };
    return marker;
  }

  beginCapture(stream: number): void {
    this.driver.beginCapture(this.ordinal, stream);
  }

  endCapture(captured: number): Recording {
    const recorded = this.driver.endCapture(this.ordinal, captured);
    try {
      const graph = this.driver.instantiate(this.ordinal, recorded);
      return {
        launch: (stream) => this.driver.launchGraph(this.ordinal, stream, graph),
        destroy: () => this.#destroy(graph),
      };
    } finally {
      this.#destroy(recorded);
    }
  }

  upload(stream: number, target: Region, byteOffset: number, bytes: Uint8Array): void {
    this.driver.upload(this.ordinal, stream, target.address + byteOffset, bytes);
  }

  download(stream: number, source: Region, byteOffset: number, bytes: Uint8Array): void {
    this.driver.download(this.ordinal, stream, source.address + byteOffset, bytes);
  }

  copy(stream: number, target: Region, source: Region): void {
    this.#run(stream, "copy", [target, source], ([to, from]) => planCopy(to, from));
  }

  fill(stream: number, target: Region, element: Uint8Array): void {
    this.#run(stream, `fill ${element}`, [target], ([to]) => planFill(to, element));
  }

  randn(stream: number, target: Region, seed: number, deviation: number): void {
    this.#run(stream, `randn ${seed} ${deviation}`, [target], ([to]) => planRandn(to, seed, deviation));
  }

  #run(stream: number, name: string, regions: readonly Region[], plan: (operands: Operand[]) => Launch[]): void {
    let key = name;
    for (const { layout, address } of regions) key += `|${layout.key}@${address % VECTOR_BYTES}`;
    let launches = this.#launches.get(key);
    if (!launches) {
      const operands = regions.map((it, slot) => new Operand(name, it.layout, slot, commonAlignment(it.address)));
      launches = plan(operands).map((launch) => new PackedLaunch(this, coreKernels, launch));
      if (this.#launches.size >= MOST_CACHED_LAUNCHES) this.#launches.clear();
      this.#launches.set(key, launches);
    }
    const addresses = regions.map((region) => region.address);
    for (const launch of launches) launch.run(stream, addresses);
  }
}
