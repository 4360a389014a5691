// What other packages may know of a capture that is under way.
import type { Processor } from "./Processor.ts";

export function isCapturing(device: Processor): boolean {
  return device.runtime.current.captured !== undefined;
}

/** If a graph is being captured on the device, gives it to `listener` once it is made. */
export function whenCaptured(device: Processor, listener: (graph: Disposable) => void): void {
  const { current } = device.runtime;
  if (current.captured) current.graphListeners.push(listener);
}
