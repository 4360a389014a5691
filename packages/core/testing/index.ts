// Helpers for every package's tests, imported as "@warpfuse/testing".
export { testCaseFiles } from "./caseFiles.ts";
export { collectGarbage, freeDropped } from "./collectGarbage.ts";
export { cpu, describeDevices, describeGpu } from "./devices.ts";
export { expectFailure, expectMatch } from "./expectations.ts";
export { GuardedMemory, type Placement, runGuarded } from "./GuardedMemory.ts";
export { expectLaunchable, runnableConfigs } from "./plans.ts";
export { testRandomCalls } from "./randomCalls.ts";
export { runProgram } from "./runProgram.ts";
export { seeded } from "./seeded.ts";
export { temporaryFolder } from "./temporaryFolder.ts";
export { valuesOf } from "./valuesOf.ts";
