import { freemem, totalmem } from "node:os";
import { isFloat } from "../dtypes/dtype.ts";
import { roundEven } from "../dtypes/Minifloat.ts";
import { convert } from "../dtypes/numbers.ts";
import type { Backend, Block, DeviceInfo, Marker, Recording, Region, Staging } from "../runtime/Backend.ts";
import { normals } from "./normals.ts";
import { gather, scatter, spanOf } from "./strided.ts";

const ADDRESS_ALIGNMENT = 512;

/** CPU work has ended by the time its call returns, so a marker is only a time. */
class Moment implements Marker {
  readonly time = performance.now();

  isReached(): boolean {
    return true;
  }
  blockUntilReached(): void {}
  holdBack(): void {}
  destroy(): void {}
  millisecondsSince(start: Marker): number {
    return this.time - (start as Moment).time;
  }
}

export class CpuBackend implements Backend {
  readonly kind = "cpu";
  readonly info: DeviceInfo = Object.freeze({
    name: "CPU reference",
    computeCapability: [0, 0] as const,
    smCount: 0,
    l2Bytes: 0,
    sharedMemoryPerBlock: 0,
    totalMemory: totalmem(),
  });
  readonly #recordings = new Map<number, (() => void)[]>();
  #nextAddress = ADDRESS_ALIGNMENT;
  #nextStream = 1;

  /** Runs a task now, or records it if the stream is capturing. */
  enqueue(stream: number, task: () => void): void {
    const recording = this.#recordings.get(stream);
    if (recording) recording.push(task);
    else task();
  }

  allocate(bytes: number): Block | undefined {
    // The system would grant more than it has, and kill the process when the pages are touched.
    if (bytes > this.info.totalMemory) return undefined;
    try {
      const block = { address: this.#nextAddress, bytes, buffer: new ArrayBuffer(bytes) };
      this.#nextAddress += Math.ceil(bytes / ADDRESS_ALIGNMENT) * ADDRESS_ALIGNMENT;
      return block;
    } catch {
      return undefined;
    }
  }

  reserve(): Block {
    const address = this.#nextAddress;
    this.#nextAddress += Math.ceil(this.info.totalMemory / ADDRESS_ALIGNMENT) * ADDRESS_ALIGNMENT;
    return { address, bytes: 0, buffer: new ArrayBuffer(0) };
  }

  extend(block: Block, bytes: number): boolean {
    const larger = this.allocate(bytes)?.buffer;
    if (!larger) return false;
    new Uint8Array(larger).set(new Uint8Array(block.buffer as ArrayBuffer));
    Object.assign(block, { bytes, buffer: larger });
    return true;
  }

  free(): void {}

  freeBytes(): number {
    return freemem();
  }

  borrowStaging(bytes: number): Staging {
    return { bytes: new Uint8Array(bytes), [Symbol.dispose]: () => {} };
  }

  createStream(): number {
    return this.#nextStream++;
  }

  destroyStream(): void {}

  isIdle(): boolean {
    return true;
  }

  mark(): Marker {
    return new Moment();
  }

  beginCapture(stream: number): void {
    this.#recordings.set(stream, []);
  }

  endCapture(stream: number): Recording {
    const tasks = this.#recordings.get(stream) ?? [];
    this.#recordings.delete(stream);
    return {
      launch(): void {
        for (const task of tasks) task();
      },
      destroy(): void {},
    };
  }

  upload(_stream: number, target: Region, byteOffset: number, bytes: Uint8Array): void {
    window(target, byteOffset, bytes.length).set(bytes);
  }

  download(_stream: number, source: Region, byteOffset: number, bytes: Uint8Array): void {
    bytes.set(window(source, byteOffset, bytes.length));
  }

  copy(stream: number, target: Region, source: Region): void {
    this.enqueue(stream, () => scatter(target, convert(gather(source), source.layout.dtype, target.layout.dtype)));
  }

  fill(stream: number, target: Region, element: Uint8Array): void {
    this.enqueue(stream, () => {
      if (target.layout.isContiguous) asBuffer(spanOf(target)).fill(element);
      else scatter(target, Buffer.alloc(target.layout.byteLength, element));
    });
  }

  randn(stream: number, target: Region, seed: number, deviation: number): void {
    const { count, dtype } = target.layout;
    this.enqueue(stream, () => {
      const exact = normals(count, seed, deviation);
      const { buffer } = isFloat(dtype) ? exact : exact.map(roundEven);
      scatter(target, convert(new Uint8Array(buffer, 0, 8 * count), "float64", dtype));
    });
  }
}

function asBuffer({ buffer, byteOffset, length }: Uint8Array): Buffer {
  return Buffer.from(buffer, byteOffset, length);
}

/** Part of a region that may be too large for one typed array. */
function window({ block, address }: Region, byteOffset: number, length: number): Uint8Array {
  return new Uint8Array(block.buffer as ArrayBuffer, address - block.address + byteOffset, length);
}
