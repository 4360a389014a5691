import { setImmediate } from "node:timers/promises";
import { onTestFinished } from "vitest";

/** Begins as a PNG does, which is all that the server looks at. */
export const png = (mark = "") => Buffer.from(`\x89PNG${mark}`, "latin1");

/** Its pictures take steps until `release` is called, and their files are `fileBytes` long. */
export function heldPipeline({ channels = 3, fileBytes = 4, isHeld = true } = {}) {
  const jobs = [];
  const encodings = [];
  const state = { isHeld, failure: undefined };
  const release = () => Object.assign(state, { isHeld: false });
  onTestFinished(() => void release());
  const pipeline = {
    info: { name: "Held", edits: false, channels, defaults: { steps: 4 } },
    generate: async () => {},
    checkLora: async () => {},
    check: async ({ width = 1024, height = 1024 }) => ({ width, height }),
    async *generateMany(request, count) {
      jobs.push(request);
      for (let i = 0; i < count; i++) {
        do {
          await setImmediate();
          request.signal.throwIfAborted();
          if (state.failure && i === count - 1) throw state.failure;
          request.onStep();
        } while (state.isHeld);
        const encode = async (...args) => Buffer.alloc(fileBytes, encodings.push(args));
        yield { width: 16, height: 16, seed: i, encode };
      }
    },
  };
  return { pipeline, jobs, encodings, release, fail: (failure) => Object.assign(state, { failure }) };
}
