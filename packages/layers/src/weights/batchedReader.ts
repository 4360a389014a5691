import type { Device, Tensor, TensorListing } from "@warpfuse/core";
import { formatError, loadEntries, show } from "@warpfuse/core/kit";

type Entry = TensorListing["entries"][number];

/**
 * Reads tensors by name. Those that are asked for at once share one opening of their file, which for a small tensor
 * costs more than the reading. They also fail together.
 */
export function batchedReader(entries: readonly Entry[]): (name: string, device: Device) => Promise<Tensor> {
  const byName = new Map(entries.map((entry) => [entry.name, entry]));
  const batches = new Map<Device, { asked: Entry[]; tensors: Promise<Tensor[]> }>();
  return async (name, device) => {
    let batch = batches.get(device);
    if (!batch) {
      const asked: Entry[] = [];
      const tensors = Promise.resolve().then(() => {
        batches.delete(device);
        return loadEntries(asked, device);
      });
      batch = { asked, tensors };
      batches.set(device, batch);
    }
    const entry = byName.get(name);
    if (!entry) throw formatError(`the checkpoint has no tensor ${show(name)} that can be read`);
    const place = batch.asked.push(entry) - 1;
    return (await batch.tensors)[place];
  };
}
