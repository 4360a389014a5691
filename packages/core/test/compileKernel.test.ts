import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cpu, describeGpu, expectFailure, runProgram, temporaryFolder } from "@warpfuse/testing";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { compileKernel } from "../dist/index.js";

const SOURCE = `
  template <class T> __global__ void affine(T* x, const T* bias, float factor, long long count) {
    extern __shared__ float spare[];
    int i = (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;
    spare[20000] = factor;
    if (i < count) x[i] = x[i] * spare[20000] + (bias ? bias[i] : 0);
  }`;

let folder: string;
beforeEach(() => {
  folder = join(temporaryFolder(), "kernels");
  vi.stubEnv("WARPFUSE_CACHE_DIR", join(folder, ".."));
});
afterEach(() => vi.unstubAllEnvs());

describe.skipIf(!process.env.WARPFUSE_NVRTC)("compileKernel, with WARPFUSE_NVRTC", () => {
  test("compiles once, and again if the cached file is damaged", async () => {
    const compile = () => compileKernel(SOURCE, "affine<float>", { device: cpu });
    const kernel = await compile();
    const path = join(folder, readdirSync(folder)[0]);
    const text = readFileSync(path, "utf8");
    const { ino } = statSync(path);
    await compile();
    expect(statSync(path).ino).toBe(ino);
    writeFileSync(path, text.replace("f0VM", "f0VN"));
    expect(readFileSync(path, "utf8")).not.toBe(text);
    await compile();
    expect(readFileSync(path, "utf8")).toBe(text);
    expectFailure(() => kernel.launch({ grid: 1, block: 1 }), "ERR_DEVICE", "needs a GPU");
  });

  test.skipIf(!existsSync("/usr/local/cuda/include/cccl"))(
    "the manual's flags find the toolkit's headers",
    async () => {
      const manual = readFileSync(new URL("../../../docs/own-kernels.md", import.meta.url), "utf8");
      const flags = JSON.parse(manual.match(/`flags: (\[.*?\])`/)[1]);
      const source = `#include <cuda_bf16.h>
      #include <cuda/std/limits>
      __global__ void largest(__nv_bfloat16* x) { *x = cuda::std::numeric_limits<float>::max(); }`;
      await compileKernel(source, "largest", { device: cpu, flags });
      expect(readdirSync(folder)).toHaveLength(1);
    },
  );

  test("an error carries NVRTC's log", async () => {
    await expectFailure(
      compileKernel("\n__global__ void k() { oops; }", "k", { device: cpu }),
      "ERR_COMPILE",
      /kernel.cu\(2\).*"oops"/,
    );
    await expectFailure(compileKernel(SOURCE, "other", { device: cpu }), "ERR_COMPILE", '"other" is undefined');
  });
});

test.skipIf(!existsSync(new URL("../lib/nvrtc.node", import.meta.url)))("a missing NVRTC says how to get it", () => {
  const env = { WARPFUSE_DEVICE: "cpu", WARPFUSE_NVRTC: join(folder, "absent.so") };
  const { stderr } = runProgram('await core.compileKernel("", "k");', env);
  expect(stderr).toMatch(/compileKernel: NVRTC does not load: .*absent.so.*cuda-nvrtc/);
});

describeGpu("a compiled kernel", (gpu) => {
  test("takes tensors and typed scalars, eagerly and in a graph, and refuses the wrong ones", async () => {
    const kernel = await compileKernel(SOURCE, "affine<float>", { device: gpu });
    const [x, bias] = [
      [1, 2, 3],
      [10, 20, 30],
    ].map((it) => gpu.tensor(it, [3], "float32"));
    const shape = { grid: [1, 3], block: 1, sharedBytes: 80_004 };
    kernel.launch(shape, x, bias, { float32: 2 }, { int64: 3 });
    using graph = gpu.capture(() => kernel.launch(shape, x, null, { float32: 0.5 }, { int64: 2 }));
    graph.replay();
    graph.replay();
    expect([...(await x.toArray())]).toEqual([3, 6, 36]);

    expectFailure(() => kernel.launch(shape, x), "ERR_ARGUMENT", "takes 4 arguments, but 1 came");
    expectFailure(
      () => kernel.launch(shape, x, x, 2, { int64: 3 }),
      "ERR_ARGUMENT",
      "argument 3 must be a tensor, null, or a typed",
    );
    expectFailure(
      () => kernel.launch(shape, x, x, { float32: 2 }, { int32: 3 }),
      "ERR_ARGUMENT",
      "argument 4 must be 8 bytes wide",
    );
    expectFailure(
      () => kernel.launch(shape, x.to(cpu), x, { float32: 2 }, { int64: 3 }),
      "ERR_DEVICE",
      "argument 1 is on cpu",
    );
  });
});
