import { WarpfuseError } from "@warpfuse/core";
import {
  ceilDiv,
  expectDims,
  expectSameDType,
  type Inputs,
  product,
  shapeError,
  showShape,
  type TensorSpec,
} from "@warpfuse/core/kit";
import { isMasked, type Options, type rules, VALUE_SIZE } from "./contract.ts";

type Specs = Inputs<typeof rules, TensorSpec>;

function misuse(message: string): WarpfuseError {
  return new WarpfuseError("ERR_ARGUMENT", message);
}

function checkShapes({ q, k, v, kRope, sinks, cuSeqlensQ }: Specs): void {
  if (!cuSeqlensQ && q.shape.length === 3)
    throw shapeError("q has three axes: add a batch axis, or cuSeqlensQ if it is packed");
  expectDims("q", q, cuSeqlensQ ? ["T", "Hq", "D"] : ["B", "Sq", "Hq", "D"]);
  expectDims("k", k, [...q.shape.slice(0, -3), "Skv", "Hkv", "D"]);
  expectDims("v", v, [...k.shape.slice(0, -1), "Dv"]);
  expectDims("kRope", kRope, [...k.shape.slice(0, -2), 1, 64]);
  const [[heads, size], [keyHeads, keySize], [, valueSize]] = [q, k, v].map(({ shape }) => shape.slice(-2));
  if (![192, 128].includes(size) || valueSize !== VALUE_SIZE) {
    throw shapeError(`the head sizes of q and v must be 192 and 128, or 128 and 128, but are ${size} and ${valueSize}`);
  }
  if (kRope && (size !== 192 || keySize !== 128))
    throw shapeError(`with kRope, q must be 192 wide and k 128, but they are ${size} and ${keySize}`);
  if (!kRope && keySize !== size) throw shapeError(`k is ${keySize} wide, but q is ${size}`);
  if (heads > 0 && heads % keyHeads !== 0)
    throw shapeError(`q has ${heads} heads, which is no multiple of k's ${keyHeads}`);
  expectDims("sinks", sinks, [heads]);
}

function checkLengths({ q, k, seqlensQ, seqlensKv, cuSeqlensQ, cuSeqlensKv }: Specs, options: Options): void {
  if (cuSeqlensQ && (seqlensQ || seqlensKv))
    throw misuse("packed sequences take their lengths from cuSeqlensQ and cuSeqlensKv, not seqlens");
  expectDims("seqlensQ", seqlensQ, [q.shape[0]]);
  expectDims("seqlensKv", seqlensKv, [q.shape[0]]);
  expectDims("cuSeqlensQ", cuSeqlensQ, ["B + 1"]);
  expectDims("cuSeqlensKv", cuSeqlensKv, cuSeqlensQ?.shape ?? []);
  if (cuSeqlensQ?.shape[0] === 0) throw shapeError("cuSeqlensQ must have shape [B + 1], but is empty");
  const canDiffer = seqlensQ || seqlensKv || cuSeqlensKv || q.shape.at(-3) !== k.shape.at(-3);
  if (!canDiffer || options.align || !isMasked(options)) return;
  throw misuse(
    'query and key lengths can differ, so the mask needs align: "top-left" aligns the first query with the first key, ' +
      'as PyTorch does; "bottom-right" aligns the last with the last, as FlashAttention and a KV cache do',
  );
}

function checkScales({ q, k, v, kRope, cuSeqlensQ, qScale, kScale, vScale }: Specs): void {
  const scales = { qScale, kScale, vScale };
  const isFp8 = q.dtype === "float8_e4m3fn";
  for (const [name, scale] of Object.entries(scales)) {
    if (Boolean(scale) !== isFp8)
      throw misuse(isFp8 ? `FP8 inputs need ${name}` : `${name} is for FP8 inputs, but q is ${q.dtype}`);
    if (scale?.dtype === "float32" && product(scale.shape) !== 1)
      throw shapeError(`${name} must have one value, but has shape ${showShape(scale.shape)}`);
  }
  expectSameDType(scales);
  if (qScale?.dtype !== "float8_e8m0fnu") return;
  if (kRope || cuSeqlensQ) throw misuse("MXFP8 takes neither kRope nor packed sequences");
  expectDims("qScale", qScale, q.shape.with(3, q.shape[3] / 32));
  expectDims("kScale", kScale, k.shape.with(3, k.shape[3] / 32));
  expectDims("vScale", vScale, v.shape.with(1, ceilDiv(v.shape[1], 32)));
}

export function check(specs: Specs, options: Options): Record<string, TensorSpec> {
  const { q, k, v, kRope } = specs;
  if (specs.cuSeqlensKv && !specs.cuSeqlensQ) throw misuse("cuSeqlensKv needs cuSeqlensQ");
  expectSameDType({ q, k, v, kRope });
  checkShapes(specs);
  checkLengths(specs, options);
  checkScales(specs);
  const [rows, heads] = q.shape.slice(-3);
  return {
    out: { dtype: q.dtype === "float16" ? "float16" : "bfloat16", shape: q.shape.with(-1, VALUE_SIZE) },
    lse: { dtype: "float32", shape: [...q.shape.slice(0, -3), heads, rows] },
  };
}

/** For `WARPFUSE_CHECK=1`: the lengths that the kernels would have to clamp. */
export function checkIndices(specs: Specs, read: (name: keyof typeof rules) => number[]): void {
  const sides = [
    ["seqlensQ", specs.q],
    ["seqlensKv", specs.k],
    ["cuSeqlensQ", specs.q],
    ["cuSeqlensKv", specs.k],
  ] as const;
  for (const [name, { shape }] of sides) {
    const values = specs[name] ? read(name) : [];
    const rows = shape.at(-3) as number;
    const leastAt = (i: number): number => (name.startsWith("cu") ? (values[i - 1] ?? 0) : 0);
    const at = values.findIndex((value, i) => value < leastAt(i) || value > rows);
    if (at >= 0)
      throw new WarpfuseError("ERR_INDEX", `${name}[${at}] is ${values[at]}, outside ${leastAt(at)} to ${rows}`);
  }
}
