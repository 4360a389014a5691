import { type Device, scope, type Tensor } from "@warpfuse/core";
import { ceilDiv, uploadInPlace } from "@warpfuse/core/kit";
import type { WriteMasks } from "./Pass.ts";

/** As `sample` takes them. */
export interface Masks {
  readonly masks: Tensor<"int32">;
  readonly maskRows: Tensor<"int32">;
}

/**
 * A pass's token masks, at an address that the graphs keep. One buffer holds each row's index into the masks, or -1,
 * and then the masks without gaps. So one upload carries both, and only the masks that are in use.
 */
export class MaskTable implements Disposable {
  readonly #buffer: Tensor<"int32">;
  readonly #rows: number;
  readonly #maskWords: number;

  constructor(device: Device, rows: number, vocabulary: number) {
    this.#rows = rows;
    this.#maskWords = ceilDiv(vocabulary, 32);
    this.#buffer = device.empty([rows + rows * this.#maskWords], "int32").fill(-1);
  }

  /** Views for `count` rows of logits. Use it in a scope. */
  rows(first: number, count: number): Masks {
    const rows = this.#rows;
    return {
      masks: this.#buffer.narrow(0, rows, rows * this.#maskWords).reshape([rows, this.#maskWords]),
      maskRows: this.#buffer.narrow(0, first, count),
    };
  }

  /** The masks are built in pinned memory, and cross the bus while the kernels that are already queued run. */
  write(writeMasks: WriteMasks): void {
    scope(() => {
      const uploaded = uploadInPlace(this.#buffer.device, this.#buffer.byteLength, (bytes) => {
        const words = new Int32Array(bytes.buffer, bytes.byteOffset, this.#buffer.shape[0]).fill(-1, 0, this.#rows);
        const startOf = (mask: number): number => this.#rows + mask * this.#maskWords;
        let count = 0;
        writeMasks((row) => {
          words[row] = count++;
          return words.subarray(startOf(count - 1), startOf(count));
        });
        return startOf(count) * Int32Array.BYTES_PER_ELEMENT;
      }).view("int32");
      this.#buffer.narrow(0, 0, uploaded.shape[0]).copyFrom(uploaded);
    });
  }

  [Symbol.dispose](): void {
    this.#buffer.dispose();
  }
}
