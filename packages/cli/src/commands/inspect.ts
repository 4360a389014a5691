import { listTensors } from "@warpfuse/core";
import { showBytes, showShape } from "@warpfuse/core/kit";
import { printable, printJson, printTable } from "../output.ts";

const LONGEST_VALUE = 200;

export async function inspect(path: string, flags: { json?: boolean }): Promise<void> {
  const { entries, metadata } = await listTensors(path);
  const tensors = entries.map(({ name, dtype, shape, byteLength }) => ({ name, dtype, shape, bytes: byteLength }));
  if (flags.json) return printJson({ tensors, metadata });

  const rows = tensors.map(({ name, dtype, shape, bytes }) => [name, dtype, showShape(shape), showBytes(bytes)]);
  printTable(["Name", "Dtype", "Shape", "Size"], rows);
  const total = tensors.reduce((sum, { bytes }) => sum + bytes, 0);
  console.log(`\n${tensors.length} ${tensors.length === 1 ? "tensor" : "tensors"}, ${showBytes(total)}`);
  for (const [key, value] of Object.entries(metadata)) {
    console.log(printable(`${key}: ${value.length > LONGEST_VALUE ? `${value.slice(0, LONGEST_VALUE)}...` : value}`));
  }
}
