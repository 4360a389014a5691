import { type CommonOptions, defineOp, type OpMembers, type Tensor, WarpfuseError } from "@warpfuse/core";
import { ceilDiv, expectDims, finiteNumber, type OptionRules, oneOf } from "@warpfuse/core/kit";
import { kernels } from "./kernels.ts";
import { soleProgram } from "./soleProgram.ts";

type Rows = Tensor<"float32">;

/** All are `[tokens, channels]`. */
export interface EulerStepInputs {
  /** The result may be written over it. */
  readonly x: Rows;
  readonly velocity: Rows;
  /** The negative prompt's velocity, for classifier-free guidance. */
  readonly negative?: Rows | undefined;
}

export interface EulerStepOptions extends CommonOptions<Rows> {
  readonly size: number;
  /** With `negative`, the step follows `negative + guidance * (velocity - negative)`. */
  readonly guidance?: number;
  /** Shortens that, for each token, to at most the length of `velocity`. Default: false. */
  readonly isBounded?: boolean;
}

export interface EulerStep extends OpMembers<EulerStepInputs, EulerStepOptions> {
  (inputs: EulerStepInputs, options: EulerStepOptions): Rows;
}

const [ROWS, ROWS_PER_BLOCK] = [{ dtypes: ["float32"] } as const, 4];

const options: OptionRules<{ size: number; guidance: number | undefined; isBounded: boolean }> = {
  size: (value, name) => finiteNumber(0)(value ?? NaN, name),
  guidance: finiteNumber(undefined),
  isBounded: oneOf(false, true),
};

/** `x + size * velocity`: one step of a flow-matching sampler. */
export const eulerStep: EulerStep = defineOp({
  name: "eulerStep",
  inputs: { x: ROWS, velocity: ROWS, negative: { ...ROWS, optional: true } },
  options,
  knobs: {},
  inPlace: { out: "x" },
  kernels,

  check({ x, velocity, negative }, { guidance }) {
    expectDims("x", x, ["tokens", "channels"]);
    for (const [name, it] of Object.entries({ velocity, negative })) expectDims(name, it, x.shape);
    if (!negative !== (guidance === undefined))
      throw new WarpfuseError("ERR_ARGUMENT", "negative and guidance go together");
    return { out: { dtype: x.dtype, shape: x.shape } };
  },

  plan({ inputs: { x, velocity, negative = null }, results: { out }, options: { size, guidance = 1, isBounded } }) {
    const [rows, columns] = x.shape;
    const params = { x, velocity, negative, out, rows, columns, size, guidance, isBounded };
    return soleProgram("tokens", { kernel: "eulerStep", grid: [ceilDiv(rows, ROWS_PER_BLOCK)], params });
  },

  reference({
    inputs: { x, velocity, negative = velocity },
    results: { out },
    options: { size, guidance = 1, isBounded },
  }) {
    for (let row = 0; row < x.shape[0]; row++) {
      const [start, own, other] = [x, velocity, negative].map((it) => it.select(0, row).read());
      const guided = own.map((it, i) => other[i] + guidance * (it - other[i]));
      const factor = isBounded ? Math.min(Math.hypot(...own) / (Math.hypot(...guided) + 1e-8), 1) : 1;
      out.select(0, row).write(start.map((it, i) => it + size * factor * guided[i]));
    }
  },
});
