import { cpu, expectFailure } from "@warpfuse/testing";
import { expect } from "vitest";
import { loadModel } from "../dist/index.js";

/** Expects a folder to be refused before any weight is read. */
export const expectRefusal = (folder, code, message, options = {}) =>
  expectFailure(loadModel(folder, { device: cpu, onProgress: () => expect.fail("read"), ...options }), code, message);
