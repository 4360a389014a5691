import { cpu, testRandomCalls } from "@warpfuse/testing";
import {
  convCommit,
  convPrefill,
  convVerify,
  createDraftLog,
  gatedRmsNorm,
  gdnChunked,
  gdnCommit,
  gdnCommitSnapshot,
  gdnPrefill,
  gdnVerify,
  gdnVerifyDeferred,
} from "../dist/index.js";
import { boundsOf, CLOSE, ints, pool, range, tokens } from "./inputs.ts";

const TOLERANCES = { out: { rowError: 6e-3 }, state: { rowError: 1e-5 }, log: { rowError: 1e-5 } };

/** Three sequences, of which some are empty or padding. */
function randomIndices({ integer }, width) {
  const lengths = range(3, () => integer(0, width));
  return {
    slots: ints(cpu, [integer(-1, 0), 2, 1]),
    accepted: ints(
      cpu,
      range(3, () => integer(0, width)),
    ),
    cuSeqlens: ints(cpu, boundsOf(lengths)),
  };
}

/** Of `inputs`, those that `op` takes. */
const only = (op, inputs) => ({
  inputs: Object.fromEntries(Object.entries(inputs).filter(([name]) => name in op.definition.inputs)),
});

for (const op of [gdnVerify, gdnVerifyDeferred, gdnCommit, gdnCommitSnapshot, gdnPrefill, gdnChunked]) {
  const hasSnapshots = op === gdnVerify || op === gdnCommitSnapshot;
  testRandomCalls(
    op,
    (choose) => {
      const { integer, oneOf } = choose;
      const width = integer(1, 8);
      const size = {
        keyHeads: 1,
        heads: integer(1, 2),
        keys: oneOf(128, 16 * integer(1, 16)),
        values: 16 * integer(1, 9),
      };
      const state = pool(cpu, hasSnapshots ? 3 * width : 3, size);
      const inputs = {
        ...tokens(cpu, 3 * width, size, 1),
        ...randomIndices(choose, width),
        state,
        log: createDraftLog(state, width),
      };
      gdnVerifyDeferred(inputs);
      return only(op, hasSnapshots ? { ...inputs, slots: ints(cpu, range(3 * width), [3, width]) } : inputs);
    },
    op === gdnChunked ? CLOSE : TOLERANCES,
  );
}

for (const op of [convVerify, convPrefill, convCommit]) {
  testRandomCalls(
    op,
    (choose) => {
      const [width, taps, channels] = [choose.integer(1, 8), choose.integer(2, 8), choose.integer(30, 300)];
      const shapes = [[3 * width, channels], [channels, taps], [channels], [3, channels, width + taps - 2]];
      const [x, weight, bias, state] = shapes.map((shape, seed) => cpu.randn(shape, "bfloat16", { seed }));
      const options = op === convCommit ? { taps } : {};
      return { ...only(op, { x, weight, bias, state, ...randomIndices(choose, width) }), options };
    },
    { out: TOLERANCES.out },
  );
}

testRandomCalls(
  gatedRmsNorm,
  ({ integer }) => {
    const shape = [integer(1, 5), integer(1, 4), integer(20, 300)];
    const [x, gate, weight] = [shape, shape, shape.slice(2)].map((it, seed) => cpu.randn(it, "bfloat16", { seed }));
    return { inputs: { x, gate, weight } };
  },
  TOLERANCES,
);
