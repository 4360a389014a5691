import { H100, RTX_4090 } from "@warpfuse/core";
import { isHopper, mapTensors, plainReference, targetOf } from "@warpfuse/core/kit";
import {
  cpu,
  describeDevices,
  describeGpu,
  expectFailure,
  expectMatch,
  runGuarded,
  seeded,
  testCaseFiles,
  testRandomCalls,
} from "@warpfuse/testing";
import { expect, test } from "vitest";
import * as library from "../dist/index.js";
import { mostTiles } from "../dist/planSort.js";
import { FORMS, operands } from "./operands.ts";
import { withExactSums, withFp8Activations } from "./withFp8Activations.ts";

const { moeExperts, moeNormRoute, moeRoute } = library;

testCaseFiles(new URL("cases/", import.meta.url), library);

/** BF16 rounds the weights on a GPU, the hidden values, each expert's result and the sum. */
const TOLERANCE = { rowError: 1e-2 };

/** E4M3 is off by 2.7% of a value on average, in the gate's inputs, the up's and the down's. */
const FP8_TOLERANCE = { rowError: 7e-2 };

/** Beside an oracle that rounds at the same places, a few hidden values still fall on the other side of a tie. */
const ROUNDED_ALIKE = { rowError: 2e-2 };

const ints = (rows) => cpu.tensor(rows.flat(), [rows.length, rows[0].length], "int32");

testRandomCalls(
  moeRoute,
  (choose) => {
    const experts = choose.oneOf(1, 7, 33, 256, 1024);
    const tokens = choose.integer(1, 9);
    // BF16 logits of this size tie often.
    const logits = cpu.randn([tokens, experts], choose.oneOf("bfloat16", "float32"), { seed: experts });
    const shared = choose.oneOf({}, { sharedGate: cpu.randn([tokens], "float32", { seed: 1 }) });
    const options = { topK: Math.min(experts, choose.oneOf(1, 8, 32)), normalize: choose.oneOf(true, false) };
    return { inputs: { logits, ...shared }, options };
  },
  { weights: { absError: 1e-6 } },
);

describeDevices("moeRoute", (device) => {
  test("gives ties to the lower expert, and a shared expert the last place", async () => {
    const logits = device.tensor([1, 3, 1, 3, 1, 3], [1, 6], "bfloat16");
    const { ids, weights } = moeRoute({ logits, sharedGate: device.tensor([0], [1], "float32") }, { topK: 2 });
    expect([...(await ids.toArray())]).toEqual([1, 3, 6]);
    await expectMatch(weights, cpu.tensor([0.5, 0.5, 0.5], [1, 3], "float32"), { absError: 1e-6 });
  });
});

describeDevices("moeNormRoute", (device) => {
  test.each([
    { tokens: 1, width: 2048, experts: 256, topK: 8, hasShared: true, hasResidual: true },
    { tokens: 11, width: 2216, experts: 5, topK: 2, hasShared: true, hasResidual: true },
    { tokens: 17, width: 8, experts: 300, topK: 3, hasShared: false, hasResidual: false },
  ])("norms %j, and routes the rounded rows", async ({ tokens, width, experts, hasResidual, ...choosing }) => {
    const random = (seed, shape, std = 1) => cpu.randn(shape, "bfloat16", { seed, std });
    const router = random(1, [experts + Number(choosing.hasShared), width], width ** -0.5);
    const inputs = { x: random(2, [tokens, width]), norm: random(3, [width], 0.3), router };
    if (hasResidual) inputs.residual = random(4, [tokens, width]);
    const options = { ...choosing, eps: 0.1, weightOffset: 1 };
    const got = await runGuarded(device, moeNormRoute, { inputs, options }, "padded");
    const want = plainReference(moeNormRoute)(inputs, options);
    if (hasResidual) await expectMatch(got.sum, want.sum);
    await expectMatch(got.data, want.data, { rowError: 1e-3 });

    const [rows, weights] = await Promise.all([got.data, router].map((it) => it.cast("float32").toArray()));
    const logitOf = (token, row) =>
      rows.subarray(token * width, (token + 1) * width).reduce((sum, it, i) => sum + it * weights[row * width + i], 0);
    const [count] = router.shape;
    const values = Array.from({ length: tokens * count }, (_, i) => logitOf(Math.floor(i / count), i % count));
    const all = cpu.tensor(values, [tokens, count], "float32");
    const sharedGate = choosing.hasShared ? all.select(1, experts) : undefined;
    const routed = moeRoute({ logits: all.narrow(1, 0, experts), sharedGate }, { topK: choosing.topK });
    await expectMatch(got.ids, routed.ids);
    await expectMatch(got.weights, routed.weights, { absError: 1e-4 });
  });
});

describeDevices("moeExperts", (device) => {
  /** On a GPU, with every height of tile that keeps the activations in BF16. */
  async function expectRight(inputs, { placement = "contiguous", hasBadIndex = false, want = undefined } = {}) {
    const wanted = want ?? plainReference(moeExperts)(inputs);
    const configs = device === cpu ? [] : [1, 8, 16, 64].map((height) => ({ config: { height } }));
    for (const options of [{ weightOnly: true }, ...configs]) {
      const { out } = await runGuarded(device, moeExperts, { inputs, options, hasBadIndex }, placement);
      await expectMatch(out, wanted, TOLERANCE, JSON.stringify(options));
    }
  }

  for (const [form, sizes] of Object.entries(FORMS)) {
    test.each([1, 21, 35])(`multiplies %i tokens by ${form} experts`, async (tokens) => {
      await expectRight(operands(form, { ...sizes, tokens, topK: 2, experts: 3 }), { placement: "padded" });
    });
  }

  test.each([64, 131])("takes all of %i tokens on one expert, and reads no other", async (tokens) => {
    const inputs = operands("bf16", { tokens, topK: 1, experts: 5, width: 40, inner: 24 });
    inputs.ids.fill(3);
    for (const expert of [0, 1, 2, 4]) for (const it of [inputs.gateUp, inputs.down]) it.select(0, expert).fill(NaN);
    await expectRight(inputs);
  });

  test("takes 1024 experts, and more choices than the sum loads at once", async () => {
    await expectRight(operands("bf16", { tokens: 60, topK: 20, experts: 1024, width: 16, inner: 8 }));
  });

  test("gives zeros for a padded row, whatever it holds, and keeps NaN in its own row", async () => {
    const inputs = operands("bf16", { tokens: 4, topK: 2, experts: 2, width: 32, inner: 16 });
    const want = plainReference(moeExperts)(inputs);
    inputs.ids.select(0, 1).fill(-1);
    for (const it of [inputs.x.select(0, 1), inputs.weights.select(0, 1), inputs.x.select(0, 3)]) it.fill(NaN);
    const { out } = await runGuarded(device, moeExperts, { inputs });
    want.select(0, 1).fill(0);
    await expectMatch(out.narrow(0, 0, 3), want.narrow(0, 0, 3), TOLERANCE);
    expect([...(await out.select(0, 3).toArray())]).toEqual(Array(32).fill(NaN));
  });

  test.each([2, 2 ** 31 - 1, 2 ** 32])("reports the id %i, which adds nothing", async (id) => {
    const inputs = operands("bf16", { tokens: 1, topK: 2, experts: 2, width: 32, inner: 16 });
    const want = plainReference(moeExperts)({ ...inputs, ids: ints([[-1, 1]]) });
    await expectRight({ ...inputs, ids: cpu.tensor([id, 1], [1, 2], "int64") }, { hasBadIndex: true, want });
  });

  test("follows each new routing in one graph, with the bits of a plain call", async () => {
    const made = operands("fp8 rows", { tokens: 20, topK: 2, experts: 4, width: 48, inner: 16 });
    const inputs = mapTensors(made, (it) => it.to(device));
    const logits = device.zeros([20, 4], "float32");
    const out = device.empty([20, 48], "bfloat16");
    const run = (options) => moeExperts({ ...inputs, ...moeRoute({ logits }, { topK: 2 }) }, options);
    using graph = device.capture(() => void run({ out }));
    for (const seed of [1, 2, 3]) {
      logits.copyFrom(device.randn([20, 4], "float32", { seed }));
      graph.replay();
      await expectMatch(out, run({}));
    }
  });

  test("takes no tokens", () => {
    const inputs = mapTensors(operands("bf16", { tokens: 0, topK: 2, experts: 2, width: 8, inner: 8 }), (it) =>
      it.to(device),
    );
    expect(moeExperts(inputs).shape).toEqual([0, 8]);
  });
});

describeGpu("moeExperts", (gpu) => {
  test.each([4, 100, 1500])("gives the same bits on every run of %i tokens, and the CPU's values", async (tokens) => {
    const made = operands("fp8 blocks", { tokens, topK: 8, experts: 32, width: 640, inner: 256 });
    const inputs = mapTensors(made, (it) => it.to(gpu));
    const first = moeExperts(inputs);
    for (let run = 0; run < 5; run++) await expectMatch(moeExperts(inputs), first);
    const want = moeExperts(made);
    await expectMatch(first, want, moeExperts.plan(inputs).program === "hopper" ? FP8_TOLERANCE : TOLERANCE);
    await expectMatch(moeExperts(inputs, { weightOnly: true }), want, TOLERANCE);
  });

  test.each([1e-30, 1e12])("takes a token's activations of size %d, which FP16 does not hold", async (std) => {
    const inputs = operands("fp8 blocks", { tokens: 1, topK: 2, experts: 2, width: 640, inner: 128 });
    inputs.x = cpu.randn([1, 640], "bfloat16", { std });
    inputs.gateUpScale = cpu.randn([2, 2, 5], "float32", { std: 0.04 / std });
    await expectMatch((await runGuarded(gpu, moeExperts, { inputs })).out, moeExperts(inputs), TOLERANCE);
  });

  // Tiles that are whole, that end in either warpgroup and that go round the rings; widths that end inside a tile.
  test.runIf(gpu && isHopper(targetOf(gpu))).each([
    { tokens: 1, topK: 1, experts: 1, width: 128, inner: 128 },
    { tokens: 200, topK: 2, experts: 3, width: 640, inner: 256 },
    { tokens: 420, topK: 6, experts: 80, width: 384, inner: 256 },
  ])("rounds the activations of %j to FP8, and nothing else", async (sizes) => {
    const inputs = withExactSums(operands("fp8 blocks", sizes));
    if (sizes.tokens > 1) inputs.ids.select(0, 7).select(0, 1).fill(-1);
    const { out } = await runGuarded(gpu, moeExperts, { inputs, options: { config: { height: 128 } } }, "padded");
    await expectMatch(out, await withFp8Activations(inputs), ROUNDED_ALIKE);
  });
});

test("no routing needs more tiles than the plan has", () => {
  const choose = seeded(0);
  let exact = 0;
  for (let trial = 0; trial < 2000; trial++) {
    const height = choose.oneOf(8, 16, 64);
    const counts = Array.from({ length: choose.integer(1, 5) }, () =>
      choose.oneOf(0, 1, height + 1, choose.integer(0, 200)),
    );
    const pairs = counts.reduce((sum, it) => sum + it);
    const spare = mostTiles(pairs, counts.length, height) - counts.reduce((sum, it) => sum + Math.ceil(it / height), 0);
    expect(spare).toBeGreaterThanOrEqual(0);
    if (spare === 0) exact++;
  }
  expect(exact).toBeGreaterThan(500);
});

test.each([
  [1, 1, 1],
  [256, 128, 16],
  [8192, 128, 64],
])("%i tokens of a real model take tiles of %i or %i, with a block for every SM and no copy", (tokens, ...heights) => {
  const sketch = (dtype, ...shape) => ({ dtype, shape });
  const inputs = {
    x: sketch("bfloat16", tokens, 2048),
    ids: sketch("int32", tokens, 8),
    weights: sketch("float32", tokens, 8),
    gateUp: sketch("float8_e4m3fn", 256, 1024, 2048),
    down: sketch("float8_e4m3fn", 256, 2048, 512),
    gateUpScale: sketch("float32", 256, 8, 16),
    downScale: sketch("float32", 256, 16, 4),
  };
  for (const [i, target] of [H100, RTX_4090].entries()) {
    const { config, copies, launches } = moeExperts.planFor(target, inputs);
    expect({ config, copies }).toEqual({ config: { height: heights[i] }, copies: [] });
    for (const { kernel, grid } of launches) {
      if (kernel !== "sort") expect(grid.reduce((all, it) => all * it)).toBeGreaterThan(0.95 * target.smCount);
    }
  }
  expect(moeExperts.planFor(H100, inputs, { weightOnly: true }).config).toEqual({ height: heights[1] });
  expectFailure(() => moeExperts.planFor(RTX_4090, inputs, { config: { height: 128 } }), "ERR_CONFIG", "needs Hopper");
});

test("what does not fit is refused by name", () => {
  const inputs = operands("fp8 rows", { tokens: 2, topK: 2, experts: 2, width: 32, inner: 16 });
  const call = (changes) => () => moeExperts({ ...inputs, ...changes });
  expectFailure(call({ downScale: undefined }), "ERR_ARGUMENT", "down is fp8, so it needs downScale");
  expectFailure(call({ down: inputs.down.cast("bfloat16") }), "ERR_ARGUMENT", "takes no downScale");
  expectFailure(
    call({ downScale: inputs.downScale.narrow(1, 0, 1) }),
    "ERR_SHAPE",
    "downScale must have shape [2, 32, 1]",
  );
  expectFailure(call({ down: inputs.down.permute(0, 2, 1) }), "ERR_SHAPE", "down must have shape [2, 32, 16]");
  expectFailure(call({ weights: inputs.weights.narrow(1, 0, 1) }), "ERR_SHAPE", "weights must have shape [2, 2]");
  expectFailure(
    call({ x: inputs.x.narrow(1, 0, 24), gateUp: inputs.gateUp.narrow(2, 0, 24) }),
    "ERR_SHAPE",
    "multiple of 16",
  );
  expectFailure(call({ downRowScale: cpu.zeros([2, 32], "float32") }), "ERR_ARGUMENT", "takes no downRowScale");
  const mxfp4 = operands("mxfp4", { tokens: 2, topK: 2, experts: 2, width: 32, inner: 32 });
  expectFailure(call({ ...mxfp4, downZeros: mxfp4.downScale.view("uint8") }), "ERR_ARGUMENT", "takes no downZeros");
  expectFailure(call({ ...mxfp4, downScale: mxfp4.downScale.cast("float32") }), "ERR_DTYPE", "bfloat16 or float16");
  const logits = cpu.zeros([1, 4], "float32");
  const normed = { x: inputs.x, norm: inputs.x.select(0, 0), router: inputs.x };
  expectFailure(() => moeNormRoute(normed, { topK: 2, hasShared: true }), "ERR_SHAPE", "router has 1 experts");
  expectFailure(() => moeRoute({ logits }, {}), "ERR_ARGUMENT", "topK must be an integer from 1 to 32");
  expectFailure(() => moeRoute({ logits }, { topK: 5 }), "ERR_SHAPE", "topK is 5, but logits has 4 experts");
  expectFailure(() => moeRoute({ logits: cpu.zeros([1, 1025], "float32") }, { topK: 1 }), "ERR_SHAPE", "1024 experts");
});
