import { Layout } from "../tensor/Layout.ts";
import type { Tensor, TensorDevice } from "../tensor/Tensor.ts";

/**
 * Uploads bytes that `write` puts straight into pinned memory, so that the host neither copies them nor waits for the
 * bus. `write` gets `capacity` bytes of any content, and returns how many of them, from the start, to upload.
 */
export function uploadInPlace(
  device: TensorDevice,
  capacity: number,
  write: (bytes: Uint8Array) => number,
): Tensor<"uint8"> {
  const { runtime } = device;
  const staging = runtime.backend.borrowStaging(capacity);
  const giveBack = (): void => staging[Symbol.dispose]();
  try {
    const room = staging.bytes.subarray(0, capacity);
    const bytes = room.subarray(0, write(room));
    return device.upload<"uint8">(bytes, new Layout("uint8", [bytes.length]));
  } finally {
    runtime.finished([runtime.uploads]).then(giveBack, giveBack);
  }
}
