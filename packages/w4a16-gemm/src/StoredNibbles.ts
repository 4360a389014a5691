import {
  type HostTensor,
  itemBytes,
  type Operand,
  type Params,
  type Planner,
  type TensorSpec,
} from "@warpfuse/core/kit";
import { nibbleAt, packedPlaceOf } from "#cpu-kit";

/** In the order of `Shuffle` in repack.cu. */
const SHUFFLES = ["none", "awq", "packed"] as const;

/** How a matrix of four-bit numbers `[N, columns]` lies in a tensor of bytes or words. */
export interface StoredNibbles {
  /** Whether the tensor's first axis runs along the columns. */
  readonly isTransposed: boolean;
  /** The tensor's axis along which an entry holds several numbers. */
  readonly packedAxis: 0 | 1;
  readonly shuffle: (typeof SHUFFLES)[number];
}

/** AWQ's nibbles 0 to 7 hold numbers 0, 2, 4, 6, 1, 3, 5, 7. */
function placeOf(index: number, shuffle: StoredNibbles["shuffle"]): number {
  if (shuffle === "awq") return index - (index & 7) + 4 * (index & 1) + ((index & 7) >> 1);
  return shuffle === "packed" ? packedPlaceOf(index) : index;
}

/** `[N, columns]` */
export function unpackedShape({ shape, dtype }: TensorSpec, { isTransposed, packedAxis }: StoredNibbles): number[] {
  const sizes = shape.with(packedAxis, 2 * itemBytes(dtype) * shape[packedAxis]);
  return isTransposed ? sizes.reverse() : sizes;
}

export function nibbleReader(tensor: HostTensor, stored: StoredNibbles): (row: number, column: number) => number {
  const { isTransposed, packedAxis, shuffle } = stored;
  const bytes = tensor.viewBytes();
  const perEntry = 2 * itemBytes(tensor.dtype);
  const perRow = perEntry * tensor.shape[1];
  return (row, column) => {
    const outer = isTransposed ? column : row;
    const inner = isTransposed ? row : column;
    if (packedAxis === 1) return nibbleAt(bytes, outer * perRow + placeOf(inner, shuffle));
    return nibbleAt(bytes, (outer >> 3) * perRow + 8 * inner + (outer & 7));
  };
}

/** Fills a `StoredNibbles` of repack.cu. */
export function nibbleParams(tensor: Operand, stored: StoredNibbles, planner: Planner): Params {
  const bytes = planner.matrix(tensor, 1);
  const rowBytes = bytes.strides[0] * itemBytes(bytes.dtype);
  return { ...stored, shuffle: SHUFFLES.indexOf(stored.shuffle), bytes, rowBytes };
}
