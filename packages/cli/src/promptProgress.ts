import type { PromptProgress } from "@warpfuse/llm";
import { progress } from "./output.ts";

/** An `onPromptProgress` that shows on stderr how far a prompt of several chunks has come. */
export function promptProgress(): (state: PromptProgress) => void {
  let line: Disposable | undefined;
  return ({ done, total }) => {
    if (done === total) return line?.[Symbol.dispose]();
    const step = `Reading ${total} prompt tokens`;
    // A log gets one line, in place of a line that is redrawn.
    if (!process.stderr.isTTY && !line) console.error(step);
    line = progress(`${step}: ${Math.floor((100 * done) / total)}%`);
  };
}
