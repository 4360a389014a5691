import { unscoped } from "../tensor/scope.ts";
import { WarpfuseError } from "../WarpfuseError.ts";
import type { Region } from "./Backend.ts";
import type { Processor } from "./Processor.ts";

/** What a readback needs of a tensor. */
export interface Readable extends Disposable {
  readonly device: Processor;
  readonly byteLength: number;
  readonly isContiguous: boolean;
  /** @internal */
  use(): Region;
  clone(): Readable;
  contiguous(): Readable;
}

/** Large enough to run the bus at full rate, small enough that several staging buffers stay cheap. */
export const CHUNK_BYTES = 8 * 2 ** 20;

function hostBytes({ byteLength }: Readable): Uint8Array {
  try {
    return new Uint8Array(byteLength);
  } catch (cause) {
    const message = `${byteLength} bytes do not fit in one array; read the tensor in slices`;
    throw new WarpfuseError("ERR_OUT_OF_MEMORY", message, { cause });
  }
}

/** Hands a contiguous tensor's bytes to `consume` piece by piece. The first piece is queued before this returns. */
export async function downloadChunks(
  tensor: Readable,
  consume: (chunk: Uint8Array, byteOffset: number) => void | Promise<void>,
): Promise<void> {
  const { runtime } = tensor.device;
  const queue = runtime.current;
  const source = tensor.use();
  using staging = runtime.backend.borrowStaging(Math.min(tensor.byteLength, CHUNK_BYTES));
  for (let offset = 0; offset < tensor.byteLength; offset += CHUNK_BYTES) {
    const chunk = staging.bytes.subarray(0, Math.min(CHUNK_BYTES, tensor.byteLength - offset));
    runtime.backend.download(queue.stream, source, offset, chunk);
    await runtime.wait([queue]);
    await consume(chunk, offset);
  }
}

export function download(tensor: Readable): Promise<Uint8Array> {
  if (tensor.device.runtime.current.isRehearsing) return Promise.resolve(hostBytes(tensor));
  tensor.device.runtime.refuseInCapture("a readback");
  const bytes = hostBytes(tensor);
  let source: Readable;
  try {
    // Work queued between two chunks must not show in the later ones.
    source = unscoped(() => (bytes.length > CHUNK_BYTES ? tensor.clone() : tensor.contiguous()));
  } catch (error) {
    // With no room for that copy, nothing else may be queued until the last byte has come.
    if ((error as WarpfuseError).code !== "ERR_OUT_OF_MEMORY" || !tensor.isContiguous) throw error;
    return Promise.resolve(downloadNow(tensor));
  }
  return downloadChunks(source, (chunk, offset) => bytes.set(chunk, offset))
    .then(() => bytes)
    .finally(() => source[Symbol.dispose]());
}

/** As `download`, but blocks the thread. */
export function downloadNow(tensor: Readable): Uint8Array {
  const { runtime } = tensor.device;
  if (runtime.current.isRehearsing) return hostBytes(tensor);
  runtime.refuseInCapture("a readback");
  const bytes = hostBytes(tensor);
  using source = tensor.contiguous();
  const region = source.use();
  // A copy to ordinary host memory waits inside the driver, where no time limit holds.
  runtime.block();
  if (bytes.length > 0) runtime.backend.download(runtime.current.stream, region, 0, bytes);
  runtime.block();
  return bytes;
}
