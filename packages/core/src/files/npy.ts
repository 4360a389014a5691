import { basename } from "node:path";
import type { DType } from "../dtypes/dtype.ts";
import { show } from "../expectations.ts";
import { formatError, type InputFile } from "./InputFile.ts";
import { type FileHeader, storedLayout } from "./safetensors.ts";

export const NPY_MAGIC = "\x93NUMPY";

const MOST_HEADER_BYTES = 65_535;

const DTYPE_OF = new Map<string, DType>([
  ["b1", "bool"],
  ["u1", "uint8"],
  ["i1", "int8"],
  ["i2", "int16"],
  ["i4", "int32"],
  ["i8", "int64"],
  ["f2", "float16"],
  ["f4", "float32"],
  ["f8", "float64"],
]);

/** The header is a Python dictionary literal with three keys. It is matched, never evaluated. */
function headerField(header: string, key: string, pattern: RegExp): string {
  const value = header.match(new RegExp(`['"]${key}['"]\\s*:\\s*${pattern.source}`))?.[1];
  if (value === undefined) throw formatError(`the npy header has no plain ${key}; structured arrays are not supported`);
  return value;
}

/** An npy file holds one tensor, which takes the file's name without `.npy`. */
export async function listNpy(file: InputFile): Promise<FileHeader> {
  const start = await file.read(0, 12);
  const version = start[NPY_MAGIC.length];
  if (version < 1 || version > 3) throw formatError(`npy version ${version} is not supported; 1 to 3 are`);
  const [headerStart, headerBytes] = version === 1 ? [10, start.readUInt16LE(8)] : [12, start.readUInt32LE(8)];
  if (headerBytes > MOST_HEADER_BYTES) throw formatError(`the npy header claims ${headerBytes} bytes, above 64 KiB`);
  const header = (await file.read(headerStart, headerBytes)).toString("latin1");

  const descr = headerField(header, "descr", /['"]([^'"]*)['"]/);
  const dtype = DTYPE_OF.get(descr.replace(/^[<>|=]/, ""));
  if (!dtype) throw formatError(`the npy dtype ${show(descr)} is not supported`);
  const sizes = headerField(header, "shape", /\(([^)]*)\)/).split(",");
  if (sizes.at(-1)?.trim() === "") sizes.pop();
  const name = basename(file.path).replace(/(?<=.)\.npy$/i, "");
  const claimed = sizes.map((size) => Number(size.match(/^\s*(\d+)L?\s*$/)?.[1]));
  const { shape, byteLength } = storedLayout(name, claimed, dtype);

  const byteOffset = headerStart + headerBytes;
  await file.read(byteOffset + byteLength, 0);
  const order = {
    isBigEndian: descr.startsWith(">"),
    isColumnMajor: headerField(header, "fortran_order", /(True|False)/) === "True",
  };
  return { entries: [{ name, dtype, shape, path: file.path, byteOffset, byteLength, ...order }], metadata: {} };
}
