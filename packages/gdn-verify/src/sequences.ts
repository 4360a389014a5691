// The rules for slots, lengths and padding that every operation here shares. native/sequences.cuh is their GPU side.
import { type Tensor, WarpfuseError } from "@warpfuse/core";
import {
  ceilDiv,
  expectDims,
  FLOATS,
  type HostTensor,
  type Operand,
  type Params,
  shapeError,
  type TensorSpec,
} from "@warpfuse/core/kit";

export const MOST_WIDTH = 8;
const ROWS_PER_SWEEPER = 8;

export const INDEX = { dtypes: ["int32", "int64"] } as const;
export const ACTIVATION = { dtypes: ["bfloat16", "float16"] } as const;
export const ANY_FLOAT = { dtypes: FLOATS } as const;

export const KEEPING = { keepAfter: { ...INDEX, optional: true }, keepSlots: { ...INDEX, optional: true } } as const;

/** A copy of each prompt's state from part of the way through it, such as a prefix cache holds. Give both or neither. */
export interface Keeping<T = Tensor<"int32" | "int64">> {
  /** `[B]`: after how many of the sequence's tokens in this call, from 1 to all of them. */
  readonly keepAfter?: T;
  /** `[B]`: where the copy goes. With a negative slot there is none. */
  readonly keepSlots?: T;
}

export interface IndexInputs<T> extends Keeping<T> {
  readonly state: T;
  readonly slots: T;
  readonly accepted?: T;
  readonly cuSeqlens?: T;
}

export interface Limits {
  /** Rows in the activations; undefined for a commit, which has none. */
  readonly tokens: number | undefined;
  /** The longest sequence. A prefill has no limit. */
  readonly width: number;
  readonly leastAccepted: 0 | 1;
}

export const PREFILL_WIDTH = 2 ** 31 - 1;

function fixedLength(batch: number, tokens = 0): number {
  return tokens / Math.max(batch, 1);
}

export function checkSequences(
  { slots, accepted, cuSeqlens, keepAfter, keepSlots }: IndexInputs<TensorSpec>,
  { tokens, width }: Limits,
): void {
  const [batch] = slots.shape;
  for (const [name, list] of Object.entries({ accepted, keepAfter, keepSlots })) expectDims(name, list, [batch]);
  if (!keepAfter !== !keepSlots) throw new WarpfuseError("ERR_ARGUMENT", "keepAfter and keepSlots go together");
  expectDims("cuSeqlens", cuSeqlens, [batch + 1]);
  if (accepted && (width < 1 || width > MOST_WIDTH))
    throw shapeError(`the width must be 1 to ${MOST_WIDTH}, but is ${width}`);
  const length = fixedLength(batch, tokens);
  if (cuSeqlens || !tokens || (batch > 0 && Number.isInteger(length) && length <= width)) return;
  throw shapeError(
    `without cuSeqlens, ${batch} sequences of width ${width} need ${batch * width} tokens, but ${tokens} came`,
  );
}

/** Fills a `Sequences`. */
export function sequencesParams(inputs: IndexInputs<Operand>, limits: Limits): Params & { sweepers: number } {
  const { state, slots, accepted = null, cuSeqlens = null } = inputs;
  const { tokens = 0, width, leastAccepted } = limits;
  const [batch] = slots.shape;
  return {
    slots: slots.shape.length === 2 ? slots : slots.expanded(1),
    accepted,
    cuSeqlens,
    tokens,
    pool: state.shape[0],
    batch,
    width,
    leastAccepted,
    fixedLength: cuSeqlens ? 0 : fixedLength(batch, tokens),
    sweepers: ceilDiv(tokens, ROWS_PER_SWEEPER),
  };
}

/** Fills a `Keeping`. */
export function keepingParams({ keepAfter, keepSlots }: Keeping<Operand>): Params {
  return { after: keepAfter ?? null, slots: keepSlots ?? null };
}

export interface Kept {
  readonly tokens: number;
  readonly slot: number;
}

export interface Sequence {
  readonly first: number;
  readonly length: number;
  readonly accepted: number;
  /** Where its state starts. */
  readonly slot: number;
  /** Its row of `slots`. */
  readonly slots: ArrayLike<number>;
  /** Why it is padding, if it is. */
  readonly fault: string | undefined;
  /** The copy of its state that it asks for, and that can be made or not. */
  readonly kept?: Kept;
  readonly unkept?: Kept;
}

function describeAll(
  inputs: IndexInputs<TensorSpec>,
  limits: Limits,
  read: (name: keyof IndexInputs<0>) => ArrayLike<number>,
): Sequence[] {
  const { tokens = 0, width, leastAccepted } = limits;
  const [batch, columns = 1] = inputs.slots.shape;
  const names = ["slots", "accepted", "cuSeqlens", "keepAfter", "keepSlots"] as const;
  const [table, counts, bounds, keepAfter, keepSlots] = names.map((name) => inputs[name] && Array.from(read(name)));
  const isInPool = (slot: number): boolean => slot >= 0 && slot < inputs.state.shape[0];
  const boundAt = (n: number): number => bounds?.[n] ?? n * fixedLength(batch, tokens);
  return Array.from({ length: batch }, (_, n) => {
    const [first, end, accepted] = [boundAt(n), boundAt(n + 1), counts?.[n] ?? 1];
    const slots = table?.slice(n * columns, (n + 1) * columns) ?? [];
    const slot = slots[columns > 1 ? accepted - 1 : 0];
    const faults: [boolean, string][] = [
      [accepted < leastAccepted || accepted > width, `accepted is ${accepted}, outside ${leastAccepted} to ${width}`],
      [first < 0 || end > tokens || end < first, `its rows ${first} to ${end} are not within the ${tokens} tokens`],
      [end - first > width, `it has ${end - first} tokens, but the width is ${width}`],
      [!isInPool(slot), `its slot ${slot} is outside the pool of ${inputs.state.shape[0]}`],
    ];
    const copy = { tokens: keepAfter?.[n] ?? 0, slot: keepSlots?.[n] ?? -1 };
    const canKeep = copy.tokens >= 1 && copy.tokens <= end - first && isInPool(copy.slot);
    return {
      ...{ first, length: end - first, accepted, slot, slots, fault: faults.find(([isSo]) => isSo)?.[1] },
      ...(canKeep ? { kept: copy } : copy.slot >= 0 && { unkept: copy }),
    };
  });
}

/** The sequences that are neither padding nor empty. */
export function liveSequences(inputs: IndexInputs<HostTensor>, limits: Limits): Sequence[] {
  const all = describeAll(inputs, limits, (name) => inputs[name]?.read() ?? []);
  return all.filter(({ fault, length }) => !fault && (length > 0 || limits.tokens === undefined));
}

/** For prompts, and under `WARPFUSE_CHECK=1` for all. A negative slot, or no tokens, marks padding on purpose; any other padding is a mistake. */
export function checkIndices(inputs: IndexInputs<TensorSpec>, limits: Limits, read: (name: never) => number[]): void {
  const all = describeAll(inputs, limits, (name) => read(name as never));
  for (const [n, { fault, slots, length, unkept }] of all.entries()) {
    const isMarked = Array.from(slots).some((slot) => slot < 0) || (length === 0 && limits.tokens !== undefined);
    if (fault && !isMarked) throw new WarpfuseError("ERR_INDEX", `sequence ${n} would be skipped: ${fault}`);
    if (unkept && !isMarked) {
      const asked = `after ${unkept.tokens} of its ${length} tokens, in slot ${unkept.slot} of ${inputs.state.shape[0]}`;
      throw new WarpfuseError("ERR_INDEX", `sequence ${n} cannot keep its state ${asked}`);
    }
  }
}

/** The CPU's side of the flag `badIndex`. Gives the live sequences. */
export function checkPrompts(inputs: IndexInputs<HostTensor>, limits: Limits): Sequence[] {
  checkIndices(inputs, limits, (name: keyof IndexInputs<0>) => [...(inputs[name]?.read() ?? [])]);
  return liveSequences(inputs, limits);
}
