import { listTensors } from "@warpfuse/core";
import { showBytes, showShape } from "@warpfuse/core/kit";
import { printable, printJson, printTable } from "../output.ts";

const LONGEST_TEXT = 200;

function clipped(text: string): string {
  return text.length > LONGEST_TEXT ? `${text.slice(0, LONGEST_TEXT)}...` : text;
}

export async function inspect(path: string, flags: { json?: boolean }): Promise<void> {
  const { entries, unreadable = [], metadata } = await listTensors(path);
  const tensors = [...entries, ...unreadable].map(({ name, dtype, shape, byteLength: bytes }) => ({
    name,
    dtype,
    shape,
    bytes,
  }));
  if (flags.json) return printJson({ tensors, metadata });

  const rows = tensors.map(({ name, dtype, shape, bytes }) =>
    [name, dtype, showShape(shape), showBytes(bytes)].map(clipped),
  );
  printTable(["Name", "Dtype", "Shape", "Size"], rows);
  const total = tensors.reduce((sum, { bytes }) => sum + bytes, 0);
  console.log(`\n${tensors.length} ${tensors.length === 1 ? "tensor" : "tensors"}, ${showBytes(total)}`);
  for (const [key, value] of Object.entries(metadata)) console.log(printable(`${clipped(key)}: ${clipped(value)}`));
}
