import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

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
    isolate: process.env.WARPFUSE_DEVICE?.startsWith("cuda") ?? false,
    setupFiles: [fileURLToPath(new URL("packages/core/testing/betweenFiles.ts", import.meta.url))],
    testTimeout: 60_000,
  },
});
