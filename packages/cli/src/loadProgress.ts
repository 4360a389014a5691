import { showBytes } from "@warpfuse/core/kit";
import { printable, progress } from "./output.ts";

const PHASES = { download: "Downloading", load: "Loading" };
const REDRAW_MILLISECONDS = 100;
const LOG_MILLISECONDS = 30_000;

interface LoadState {
  readonly phase: keyof typeof PHASES;
  readonly done: number;
  readonly total: number;
  readonly files?: readonly string[];
  readonly bytesPerSecond?: number;
}

function showDuration(seconds: number): string {
  if (seconds < 100) return `${Math.ceil(seconds)} s`;
  return seconds < 6000 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

function namesOf({ files = [] }: LoadState): string[] {
  return files.slice(0, 1).map((first) => (files.length > 1 ? `${first} and ${files.length - 1} more` : first));
}

/** The names come last, where a narrow terminal cuts the line. */
export function showProgress(state: LoadState): string {
  const { phase, done, total, bytesPerSecond: speed } = state;
  const pace = speed ? [`${showBytes(speed)}/s`, `${showDuration((total - done) / speed)} left`] : [];
  const parts = [`${Math.floor((100 * done) / total)}%`, ...pace, ...namesOf(state)];
  return `${PHASES[phase]} ${showBytes(total)}: ${parts.join(", ")}`;
}

/** An `onProgress` that shows a model's downloads and loads on stderr. */
export function loadProgress(): (state: LoadState) => void {
  let shownAt = -Infinity;
  let shownStep = "";
  return (state) => {
    const { isTTY } = process.stderr;
    const step = `${PHASES[state.phase]} ${showBytes(state.total)}`;
    const isNew = step !== shownStep;
    if (!isNew && performance.now() - shownAt < (isTTY ? REDRAW_MILLISECONDS : LOG_MILLISECONDS)) return;
    shownAt = performance.now();
    shownStep = step;
    // A log gets a line for each step and one now and then, in place of a line that is redrawn.
    if (isTTY) progress(showProgress(state));
    else console.error(printable(isNew ? [step, ...namesOf(state)].join(": ") : showProgress(state)));
  };
}
