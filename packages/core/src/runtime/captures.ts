// What other packages may know of a capture that is under way.
import type { Processor } from "./Processor.ts";

export function isCapturing({ runtime }: Processor): boolean {
  return runtime.current.captured !== undefined;
}

/** If a graph is being captured on the device, gives it to `listener` once it is made. */
export function whenCaptured({ runtime }: Processor, listener: (graph: Disposable) => void): void {
  if (runtime.current.captured) runtime.current.graphListeners.push(listener);
}
