import { showBytes } from "@warpfuse/core/kit";
import { progress } from "./output.ts";

const PHASES = { download: "Downloading", load: "Loading" };
const REDRAW_MILLISECONDS = 100;

/** An `onProgress` that shows a model's downloads and loads on stderr. */
export function loadProgress(): (state: { phase: keyof typeof PHASES; done: number; total: number }) => void {
  let [drawnAt, announced] = [-Infinity, ""];
  return ({ phase, done, total }) => {
    // A log gets one line for each step, in place of a line that is redrawn.
    const step = `${PHASES[phase]} ${showBytes(total)}`;
    if (!process.stderr.isTTY && step !== announced) console.error(step);
    announced = step;
    if (performance.now() - drawnAt < REDRAW_MILLISECONDS) return;
    drawnAt = performance.now();
    progress(`${step}: ${Math.floor((100 * done) / total)}%`);
  };
}
