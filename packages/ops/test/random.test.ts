import { cpu, testRandomCalls } from "@warpfuse/testing";
import { modulatedLayerNorm, rmsNorm, rope, scaledAdd, silu } from "../dist/index.js";

const TOLERANCES = { out: { rowError: 4e-3 } };

function randomInputs({ oneOf }, shapes) {
  const dtype = oneOf("bfloat16", "float16", "float32");
  return Object.fromEntries(
    Object.entries(shapes).map(([name, shape], seed) => [name, cpu.randn(shape, dtype, { seed })]),
  );
}

for (const op of [rmsNorm, modulatedLayerNorm, silu, scaledAdd]) {
  testRandomCalls(
    op,
    (choose) => {
      const [batch, rows, size] = [choose.integer(1, 3), choose.integer(1, 9), 4 * choose.integer(16, 150)];
      const perEntry = () => choose.oneOf([size], [batch, size]);
      const whole = [batch, rows, size];
      const shapes = { x: whole, y: whole, weight: [size], scale: perEntry(), shift: perEntry() };
      const taken = Object.entries(shapes).filter(([name]) => name in op.definition.inputs);
      return { inputs: randomInputs(choose, Object.fromEntries(taken)) };
    },
    TOLERANCES,
  );
}

testRandomCalls(
  rope,
  (choose) => {
    const [tokens, size] = [choose.integer(1, 9), 4 * choose.integer(8, 32)];
    const [cos, sin] = [8, 9].map((seed) => cpu.randn([tokens, size / 2], "float32", { seed }));
    const x = [choose.integer(1, 3), tokens, choose.integer(1, 5), size];
    return { inputs: { ...randomInputs(choose, choose.oneOf({ x }, { x, weight: [size] })), cos, sin } };
  },
  TOLERANCES,
);
