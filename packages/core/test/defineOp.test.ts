import { cpu, expectFailure, valuesOf } from "@warpfuse/testing";
import { describe, expect, test } from "vitest";
import { packParams } from "../dist/cuda/packParams.js";
import { defineOp, H100, RTX_4090 } from "../dist/index.js";
import { expectDims, finiteNumber } from "../dist/kit.js";

/** Gives x's multiple and its negative, and counts its calls in `state`. */
const spread = defineOp({
  name: "spread",
  inputs: { x: { dtypes: ["float32"] }, state: { dtypes: ["int32"], optional: true, mutable: true } },
  options: { by: finiteNumber(2) },
  knobs: { tile: { description: "A tile size", values: [1, 2] } },
  check({ x, state }) {
    expectDims("state", state, [1]);
    return { scaled: x, negated: x };
  },
  plan({ inputs, results, config }, planner) {
    const params = { x: planner.matrix(inputs.x), scaled: planner.matrix(results.scaled) };
    const tile = planner.isHopper ? (config.tile ?? 2) : 1;
    return {
      name: "only",
      reason: "there is no other",
      config: { tile },
      launches: [{ kernel: "k", grid: [1], params }],
    };
  },
  reference({ inputs: { x, state }, results, options }) {
    results.scaled.write(x.read().map((value) => value * options.by));
    results.negated.write(x.read().map((value) => -value));
    state?.write([state.read()[0] + 1]);
  },
});

const pair = () => cpu.tensor([1, 2], [2], "float32");

describe("a call", () => {
  test("gives several results as one disposable object, and never disposes the caller's out", async () => {
    const negated = pair();
    const results = spread({ x: pair() }, { by: 3, out: { negated } });
    expect(Object.keys(results)).toEqual(["scaled", "negated"]);
    expect(await valuesOf(results.scaled)).toEqual([3, 6]);
    results[Symbol.dispose]();
    expect([results.scaled.isDisposed, results.negated.isDisposed]).toEqual([true, true]);
    expect(await valuesOf(negated)).toEqual([-1, -2]);
  });

  test.each([
    [{ y: pair() }, {}, "ERR_ARGUMENT", 'spread: "y" is unknown in inputs; expected x or state'],
    [{}, {}, "ERR_ARGUMENT", "the input x is missing"],
    [{ x: [1] }, {}, "ERR_ARGUMENT", "x must be a tensor, but is [ 1 ]"],
    [pair(), {}, "ERR_ARGUMENT", "inputs must be an object such as { x }"],
    [{ x: pair().cast("int8") }, {}, "ERR_DTYPE", "x must be float32, but is int8"],
    [{ x: pair(), state: pair().cast("int32") }, {}, "ERR_SHAPE", "state must have shape [1], but has [2]"],
    [{ x: pair() }, { bye: 1 }, "ERR_ARGUMENT", '"bye" is unknown in options'],
    [{ x: pair() }, pair(), "ERR_ARGUMENT", "options must be an object such as { by }"],
    [{ x: pair() }, new Map([["by", 3]]), "ERR_ARGUMENT", "options must be an object such as { by }"],
    [{ x: pair() }, { by: "2" }, "ERR_ARGUMENT", 'by must be a finite number, but is "2"'],
    [{ x: pair() }, { out: pair() }, "ERR_ARGUMENT", "out must be an object of scaled or negated"],
    [{ x: pair() }, { out: { scaled: pair().reshape([2, 1]) } }, "ERR_SHAPE", "out.scaled must have shape [2]"],
    [{ x: pair() }, { config: { tile: 3 } }, "ERR_CONFIG", "config.tile must be 1 or 2, but is 3"],
  ])("is refused, also after a good one: %#", (inputs, options, code, message) => {
    spread({ x: pair() }, { by: 2 });
    expectFailure(() => spread(inputs, options), code, message);
  });

  test("is refused before anything is written when results overlap or an input is disposed", async () => {
    const x = pair();
    const state = cpu.zeros([1], "int32");
    const out = pair();
    spread({ x, state }, { out: { scaled: pair(), negated: pair() } });
    expectFailure(() => spread({ x, state }, { out: { scaled: out, negated: out } }), "ERR_OVERLAP", "out.negated");
    expectFailure(() => spread({ x, state }, { out: { scaled: x, negated: out } }), "ERR_OVERLAP", "overlaps x");
    x.dispose();
    expectFailure(
      () => spread({ x, state }, { out: { scaled: pair(), negated: out } }),
      "ERR_DISPOSED",
      "x is disposed",
    );
    expect([await valuesOf(state), await valuesOf(out)]).toEqual([[1], [1, 2]]);
  });
});

describe("a plan", () => {
  const x = { dtype: "float32", shape: [3, 8] };

  test("shows the operands that go through scratch", () => {
    expect(spread.planFor(H100, { x })).toMatchObject({ path: "hopper", copies: [], scratchBytes: 0 });
    expect(spread.planFor(H100, { x: { ...x, alignment: 4 } })).toMatchObject({
      copies: [{ operand: "x" }],
      scratchBytes: 96,
    });
    expect(spread.plan({ x: pair() }).path).toBe("cpu");
  });

  test("refuses, as the call does, what it would not read", () => {
    expectFailure(() => spread({ x: pair() }, {}, { by: 3 }), "ERR_ARGUMENT", "spread: takes 2 arguments");
    expectFailure(() => spread.plan({ x: pair() }, {}, H100), "ERR_ARGUMENT", "plan: takes 2 arguments");
    expectFailure(() => spread.planFor(H100, { x }, {}, { by: 3 }), "ERR_ARGUMENT", "planFor: takes 3 arguments");
    expectFailure(() => spread.planFor(H100, { x: { ...x, stride: [16, 1] } }), "ERR_ARGUMENT", '"stride" is unknown');
  });

  test("obeys a config or refuses it", () => {
    expect(spread.planFor(H100, { x }, { config: { tile: 1 } }).config).toEqual({ tile: 1 });
    expectFailure(() => spread.planFor(RTX_4090, { x }, { config: { tile: 2 } }), "ERR_CONFIG", "tile cannot be 2");
  });

  test("must give each member of the kernel's struct, within its range", () => {
    const rows = { name: "rows", type: "integer", offset: 4, bytes: 4, members: [] };
    const struct = { name: "params", type: "struct", offset: 0, bytes: 8, members: [rows] };
    const view = new DataView(new ArrayBuffer(8));
    packParams(view, struct, { rows: -2 });
    expect(view.getInt32(4, true)).toBe(-2);
    expectFailure(() => packParams(view, struct, {}), "ERR_CONFIG", "params.rows is missing");
    expectFailure(() => packParams(view, struct, { rows: 1, row: 1 }), "ERR_CONFIG", "has no member row");
    expectFailure(() => packParams(view, struct, { rows: 2 ** 31 }), "ERR_CONFIG", "cannot hold 2147483648");
  });
});
