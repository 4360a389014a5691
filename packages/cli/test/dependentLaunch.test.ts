// Each operation follows a kernel that lets it start at once, idles, and only then writes its inputs and reads its results.
import { compileKernel, scope } from "@warpfuse/core";
import { asOut, callForResults, mapTensors, poison } from "@warpfuse/core/kit";
import { addRmsNorm, swiglu } from "@warpfuse/ops";
import { describeGpu, runProgram } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { benchmarkProblems } from "../dist/benchmarkProblems.js";

const LATE_COPIES = `
  __global__ void lateCopies(const long long* copies, int count) {
  #if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
  #endif
    for (const long long start = clock64(); clock64() - start < 500000;) {}
    for (const long long* it = copies; it < copies + 3 * count; it += 3) {
      for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < it[2]; i += gridDim.x * blockDim.x)
        ((char*)it[0])[i] = ((const char*)it[1])[i];
    }
  }`;

const small = (op, names) => ({
  workload: {
    op,
    make: (gpu, _, seed) => ({
      inputs: Object.fromEntries(
        names.map((name, i) => [name, gpu.randn(name === "weight" ? [512] : [4, 512], "bfloat16", { seed: seed + i })]),
      ),
    }),
  },
  name: op.name,
});

const problems = [
  ...(await benchmarkProblems())
    .filter(({ group, workload, shape }) => shape === group.shapes[0] && workload.bytes(shape) < 150e6)
    .map((it) => ({ ...it, name: `${it.group.op}, ${it.group.name}` })),
  small(addRmsNorm, ["x", "residual", "weight"]),
  small(swiglu, ["gate", "up"]),
];

const extentOf = ({ shape, strides, byteLength }) =>
  (shape.reduce((last, size, axis) => last + (size - 1) * strides[axis], 1) * byteLength) /
  shape.reduce((count, size) => count * size, 1);

const isSame = async (first, second) => Buffer.compare(await first.toBytes(), await second.toBytes()) === 0;

describeGpu("programmatic dependent launch [large]", (gpu) => {
  test.each(problems)("$name waits for the kernel before it", async ({ workload, shape }) => {
    const kernel = await compileKernel(LATE_COPIES, "lateCopies", { device: gpu });
    const { graph, checks, fresh } = scope(() => {
      const [stale, fresh, alone] = [0, 100, 100].map((seed) => workload.make(gpu, shape, seed));
      const run = (call, out) => callForResults(workload.op, { ...call, options: { ...call.options, out } });
      const sample = callForResults(workload.op, workload.make(gpu, shape, 0));
      const [got, want, untouched, seen] = [0, 1, 2, 3].map(() =>
        mapTensors(sample, (it) => poison(gpu.empty(it.shape, it.dtype))),
      );
      run(alone, asOut(want));
      const pairs = (first, second) => Object.keys(first).map((name) => [first[name], second[name]]);
      const copies = [...pairs(stale.inputs, fresh.inputs), ...pairs(seen, got)];
      const words = copies.flatMap(([to, from]) => [to.pointer, from.pointer, BigInt(extentOf(to))]);
      const table = gpu.fromBytes(BigInt64Array.from(words), [words.length], "int64");
      const graph = gpu.capture(() => {
        kernel.launch({ grid: 32, block: 512 }, table, { int32: copies.length });
        run(stale, asOut(got));
      });
      const checks = {
        results: pairs(got, want),
        inputs: pairs(stale.inputs, alone.inputs),
        early: pairs(seen, untouched),
      };
      return { graph, checks, fresh };
    });
    using replayed = graph;
    replayed.replay();
    for (const [name, pairs] of Object.entries(checks)) {
      for (const [first, second] of pairs) expect(await isSame(first, second), name).toBe(true);
    }
    for (const tensor of [...Object.values(checks).flat(2), ...Object.values(fresh.inputs)]) tensor.dispose();
  });

  test("WARPFUSE_PDL=0 turns it off [process]", () => {
    const program = `
      import { KernelModule } from "${new URL("../../core/dist/kit.js", import.meta.url)}";
      const kernels = new KernelModule("core", new URL("${new URL("../../core/lib/kernels.node", import.meta.url)}"));
      console.log(kernels.load(kernels.names()[0], 0, { threads: 32, sharedBytes: 0 }).startsEarly);`;
    const isHopper = gpu.info.computeCapability.join() === "9,0";
    expect(["1", "0"].map((it) => runProgram(program, { WARPFUSE_PDL: it }).stdout.trim())).toEqual([
      `${isHopper}`,
      "false",
    ]);
  });
});
