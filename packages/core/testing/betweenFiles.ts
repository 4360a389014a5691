// Test files share a process, and so its loaded and compiled packages. This gives each file the rest afresh.
import { afterAll, vi } from "vitest";
import { freeDropped } from "./collectGarbage.ts";

const environment = { ...process.env };

// Helpers load again, so that their hooks belong to this file.
vi.resetModules();

afterAll(async () => {
  vi.useRealTimers().restoreAllMocks().unstubAllGlobals().unstubAllEnvs();
  for (const name of Object.keys(process.env)) if (!(name in environment)) delete process.env[name];
  Object.assign(process.env, environment);
  await freeDropped();
});
