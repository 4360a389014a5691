import { cpu, testRandomCalls } from "@warpfuse/testing";
import { linear } from "../dist/index.js";

const TOLERANCES = { out: { rowError: 4e-3 } };

function randomInputs({ oneOf }, shapes) {
  const dtype = oneOf("bfloat16", "float16", "float32");
  return Object.fromEntries(
    Object.entries(shapes).map(([name, shape], seed) => [name, cpu.randn(shape, dtype, { seed })]),
  );
}

testRandomCalls(
  linear,
  (choose) => {
    const [m, n, k] = [choose.integer(1, 40), choose.integer(30, 100), choose.integer(1, 200)];
    const shapes = { x: [m, k], weight: [n, k] };
    return { inputs: randomInputs(choose, choose.oneOf(shapes, { ...shapes, bias: [n] })) };
  },
  TOLERANCES,
);
