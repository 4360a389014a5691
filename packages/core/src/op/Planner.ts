import { type Params, roundUp } from "../cuda/Launch.ts";
import { Operand, VECTOR_BYTES } from "../cuda/Operand.ts";
import { type DType, itemBytes } from "../dtypes/dtype.ts";
import type { DeviceInfo } from "../runtime/Backend.ts";
import { Layout, rowMajorStrides, type Shape } from "../tensor/Layout.ts";
import { isHopper } from "./targets.ts";

/** Memory that lives for one call. */
export interface Scratch {
  readonly operand: Operand;
  /** The operand that it stands in for: copied in before the launches if an input, out after them if a result. */
  readonly replaces?: Operand;
  readonly need?: string;
  /** Whether it starts as zeros, and if so whether the kernels leave it so. */
  readonly zeros?: "filled" | "restored";
  /** Set for a fault flag, which takes no memory of the call's own. */
  readonly fault?: string;
}

/** What a plan may ask of its surroundings: facts about the device, and scratch memory. */
export class Planner {
  readonly target: DeviceInfo;
  readonly isHopper: boolean;
  /** @internal */
  readonly scratches: Scratch[] = [];
  readonly #firstSlot: number;

  /** @internal */
  constructor(target: DeviceInfo, firstSlot: number) {
    this.target = target;
    this.isHopper = isHopper(target);
    this.#firstSlot = firstSlot;
  }

  #add(name: string, layout: Layout, use: Omit<Scratch, "operand"> = {}): Operand {
    const operand = new Operand(name, layout, this.#firstSlot + this.scratches.length);
    this.scratches.push({ operand, ...use });
    return operand;
  }

  /** Row-major memory with unspecified contents. */
  scratch(name: string, shape: Shape, dtype: DType): Operand {
    return this.#add(name, new Layout(dtype, shape));
  }

  /** INT32 zeros. They belong to one call, so replays and calls on other streams cannot disturb one another. */
  counters(name: string, count: number): Operand {
    return this.#add(name, new Layout("int32", [count]), { zeros: "filled" });
  }

  /** INT32 zeros that the call's kernels must leave at zero, which saves the launch that would clear them. */
  restoredCounters(name: string, count: number): Operand {
    return this.#add(name, new Layout("int32", [count]), { zeros: "restored" });
  }

  /**
   * Fills a `FaultFlag`. If a kernel raises it, the next wait fails with `ERR_INDEX`, the operation's name and
   * `problem`.
   */
  faultFlag(problem: string): Params {
    return { word: this.#add("fault", new Layout("int32", [0]), { fault: problem }) };
  }

  /**
   * The form of `operand` that a kernel needs. Where `adapt` gives nothing, the operand goes through scratch whose
   * rows are dense and, if `adapt` takes that, 16-byte aligned. `need` tells the user why. So does an input that
   * is wanted in another `dtype`.
   */
  require(
    operand: Operand,
    need: string,
    adapt: (operand: Operand) => Operand | undefined | false,
    dtype: DType = operand.dtype,
  ): Operand {
    const direct = dtype === operand.dtype && adapt(operand);
    if (direct) return direct;
    const { name, shape } = operand;
    const padded = shape.with(-1, roundUp(shape.at(-1) as number, VECTOR_BYTES / itemBytes(dtype)));
    const layouts = [new Layout(dtype, shape, rowMajorStrides(padded)), new Layout(dtype, shape)];
    return adapt(
      this.#add(name, layouts[adapt(new Operand(name, layouts[0], -1)) ? 0 : 1], { replaces: operand, need }),
    ) as Operand;
  }

  /** An input in `dtype`, through scratch if it has another. */
  cast(operand: Operand, dtype: DType): Operand {
    if (operand.dtype === dtype) return operand;
    return this.#add(operand.name, new Layout(dtype, operand.shape), { replaces: operand, need: `${dtype} values` });
  }

  /** `operand` with dense rows that start at multiples of `bytes`. */
  alignedRows(operand: Operand, bytes = VECTOR_BYTES): Operand {
    return this.require(operand, `dense rows aligned to ${bytes} bytes`, (it) => it.hasAlignedRows(bytes) && it);
  }

  /** `operand` as `[rows, columns]`, with dense rows that start at multiples of `bytes`. */
  matrix(operand: Operand, bytes = VECTOR_BYTES): Operand {
    const need = `evenly spaced, dense rows${bytes > 1 ? ` aligned to ${bytes} bytes` : ""}`;
    return this.require(operand, need, (it) => it.hasAlignedRows(bytes) && it.asMatrix());
  }
}
