import type { DType } from "../dtypes/dtype.ts";
import type { Layout } from "../tensor/Layout.ts";
import { unscoped } from "../tensor/scope.ts";
import { Tensor } from "../tensor/Tensor.ts";
import { WarpfuseError } from "../WarpfuseError.ts";
import type { Device } from "./Device.ts";

/** Large enough to run the bus at full rate, small enough that several staging buffers stay cheap. */
export const CHUNK_BYTES = 8 * 2 ** 20;

/** An unwritten tensor on the upload queue. Its first use elsewhere waits for the uploads queued by then. */
export function allocateForUpload<D extends DType>(device: Device, layout: Layout): Tensor<D> {
  const { runtime } = device;
  if (!runtime.current.isRehearsing) runtime.refuseInCapture("an upload");
  return new Tensor<D>(device, runtime.allocate(layout.byteLength, runtime.uploads), layout);
}

export function upload<D extends DType>(device: Device, bytes: Uint8Array, layout: Layout): Tensor<D> {
  const { backend, uploads } = device.runtime;
  const tensor = allocateForUpload<D>(device, layout);
  if (bytes.length > 0) backend.upload(uploads.stream, tensor.region, 0, bytes);
  return tensor;
}

function hostBytes({ byteLength }: Tensor): Uint8Array {
  try {
    return new Uint8Array(byteLength);
  } catch (cause) {
    const message = `${byteLength} bytes do not fit in one array; read the tensor in slices`;
    throw new WarpfuseError("ERR_OUT_OF_MEMORY", message, { cause });
  }
}

/** Hands a contiguous tensor's bytes to `consume` piece by piece. The first piece is queued before this returns. */
export async function downloadChunks(
  tensor: Tensor,
  consume: (chunk: Uint8Array, byteOffset: number) => void | Promise<void>,
): Promise<void> {
  const { runtime } = tensor.device;
  const queue = runtime.current;
  const source = tensor.use();
  using staging = runtime.backend.borrowStaging(Math.min(tensor.byteLength, CHUNK_BYTES));
  for (let offset = 0; offset < tensor.byteLength; offset += CHUNK_BYTES) {
    const chunk = staging.bytes.subarray(0, Math.min(CHUNK_BYTES, tensor.byteLength - offset));
    runtime.backend.download(queue.stream, source, offset, chunk);
    await runtime.finished([queue]);
    await consume(chunk, offset);
  }
}

export function download(tensor: Tensor): Promise<Uint8Array> {
  if (tensor.device.runtime.current.isRehearsing) return Promise.resolve(hostBytes(tensor));
  tensor.device.runtime.refuseInCapture("a readback");
  const bytes = hostBytes(tensor);
  // Work queued between two chunks must not show in the later ones.
  const source = unscoped(() => (bytes.length > CHUNK_BYTES ? tensor.clone() : tensor.contiguous()));
  return downloadChunks(source, (chunk, offset) => bytes.set(chunk, offset))
    .then(() => bytes)
    .finally(() => source.dispose());
}

/** As `download`, but blocks the thread. */
export function downloadNow(tensor: Tensor): Uint8Array {
  const { runtime } = tensor.device;
  if (runtime.current.isRehearsing) return hostBytes(tensor);
  runtime.refuseInCapture("a readback");
  const bytes = hostBytes(tensor);
  using source = tensor.contiguous();
  if (bytes.length > 0) runtime.backend.download(runtime.current.stream, source.use(), 0, bytes);
  runtime.block();
  return bytes;
}
