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
    testTimeout: 60_000,
  },
});
