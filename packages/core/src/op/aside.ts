import type { Device } from "../runtime/Device.ts";
import { scope, unscoped } from "../tensor/scope.ts";

/**
 * Runs an operation's own set-up on a private stream, outside the caller's capture and scope. Readbacks in `fn`
 * wait for that stream alone. Tensors that it does not return are disposed.
 */
export function aside<T>(device: Device, fn: () => T): T {
  const { runtime } = device;
  const queue = runtime.createQueue();
  try {
    return runtime.on(queue, () => unscoped(() => scope(fn)));
  } finally {
    void runtime.retire(queue);
  }
}
