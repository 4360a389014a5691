import { DTYPES } from "../dtypes/dtype.ts";
import { WarpfuseError } from "../WarpfuseError.ts";
import type { Field } from "./KernelModule.ts";
import type { Param, Params } from "./Launch.ts";
import { Operand } from "./Operand.ts";
import { TensorMap, type TensorMapFields } from "./TensorMap.ts";

/** A place in the packed struct that gets an operand's address on each call. */
export interface AddressSite {
  readonly offset: number;
  readonly operand: Operand;
  /** Set where the place is a tensor map. */
  readonly fields?: TensorMapFields;
}

function mismatch(path: string, problem: string): WarpfuseError {
  return new WarpfuseError("ERR_CONFIG", `the plan does not fit its kernel: ${path} ${problem}`);
}

/** What an operand gives to a `View`, a `FloatView` or an `IndexView`. */
function viewMembers(operand: Operand, field: Field, path: string): Params {
  const rank = field.members.find(({ name }) => name === "strides")?.members.length;
  if (rank !== operand.shape.length) throw mismatch(path, `has rank ${rank}, not ${operand.shape.length}`);
  const members: Params = { data: operand, strides: operand.strides, dtype: DTYPES.indexOf(operand.dtype) };
  return Object.fromEntries(field.members.map(({ name }) => [name, members[name]]));
}

function packInteger(view: DataView, offset: number, bytes: number, value: Param, path: string): void {
  const isInteger = typeof value === "bigint" || typeof value === "boolean" || Number.isSafeInteger(value);
  const integer = isInteger ? BigInt(value as number) : undefined;
  if (integer === undefined || (bytes < 8 && integer !== BigInt.asIntN(8 * bytes, integer))) {
    throw mismatch(path, `cannot hold ${value}`);
  }
  for (let i = 0; i < bytes; i++) view.setUint8(offset + i, Number(BigInt.asUintN(8, integer >> BigInt(8 * i))));
}

/** Writes `params` into `view` as the kernel's struct lays them out. Every member must be given, and no other. */
export function packParams(view: DataView, struct: Field, params: Params): AddressSite[] {
  const sites: AddressSite[] = [];
  const pack = (field: Field, offset: number, value: Param | undefined, path: string): void => {
    if (value === undefined) throw mismatch(path, "is missing");
    if (value === null) return;
    if (field.type === "struct") {
      const members = (value instanceof Operand ? viewMembers(value, field, path) : value) as Params;
      const extra = Object.keys(members).find((key) => !field.members.some(({ name }) => name === key));
      if (extra !== undefined) throw mismatch(path, `has no member ${extra}`);
      for (const it of field.members) pack(it, offset + it.offset, members[it.name], `${path}.${it.name}`);
    } else if (field.type === "integer") {
      packInteger(view, offset, field.bytes, value, path);
    } else if (field.type === "pointer" && value instanceof Operand) {
      sites.push({ offset, operand: value });
    } else if (field.type === "tensorMap" && value instanceof TensorMap) {
      sites.push({ offset, operand: value.operand, fields: value.fields });
    } else if (field.type === "float32" && typeof value === "number") {
      view.setFloat32(offset, value, true);
    } else if (field.type === "float64" && typeof value === "number") {
      view.setFloat64(offset, value, true);
    } else {
      throw mismatch(path, `is a ${field.type}`);
    }
  };
  pack(struct, 0, params, struct.name);
  return sites;
}
