import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const asksForGpu = process.env.WARPFUSE_DEVICE?.startsWith("cuda") ?? false;

export default defineConfig({
  resolve: {
    alias: { "@warpfuse/testing": fileURLToPath(new URL("packages/core/testing/index.ts", import.meta.url)) },
  },
  // Tests use `using`, which Node 20 lacks.
  oxc: { target: "es2023" },
  test: {
    include: ["**/test/**/*.test.ts"],
    exclude: ["**/node_modules/**", "bundle/**", ".gpu/**"],
    // Built packages load through Node itself, as they do for users.
    server: { deps: { external: [/\/dist\//] } },
    // A developer's own tuning results would change the plans.
    env: { WARPFUSE_CACHE_DIR: fileURLToPath(new URL(".reports/no-tuning", import.meta.url)) },
    // Files share a process, since loading and compiling the packages costs more than most tests. A GPU's fault would
    // outlast its file, so a run that asks for one keeps them apart.
    isolate: asksForGpu,
    // By default V8 collects its whole heap after every 64 MiB of arrays, which the CPU's operations allocate in no
    // time.
    execArgv: asksForGpu
      ? []
      : ["--initial-heap-size=512", "--external-memory-accounted-in-global-limit", "--single-threaded-gc"],
    setupFiles: [fileURLToPath(new URL("packages/core/testing/betweenFiles.ts", import.meta.url))],
    testTimeout: 60_000,
  },
});
