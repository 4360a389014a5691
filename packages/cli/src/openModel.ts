import { device as deviceNamed } from "@warpfuse/core";
import { showBytes } from "@warpfuse/core/kit";
import type * as Llm from "@warpfuse/llm";
import { expectInstalled } from "./installedKernels.ts";
import type { LoadFlags } from "./modelFlags.ts";
import { progress } from "./output.ts";

const PHASES = { download: "Downloading", load: "Loading" };
const REDRAW_MILLISECONDS = 100;

type LoadOptions = NonNullable<Parameters<typeof Llm.loadModel>[1]>;

/** Loads a model, with progress on stderr. */
export async function openModel(
  name: string,
  flags: LoadFlags,
  more: LoadOptions = { maxRequests: 1 },
): Promise<Llm.LanguageModel> {
  expectInstalled("language models", "llm");
  const { loadModel } = await import("@warpfuse/llm");
  let drawnAt = -Infinity;
  let announced = "";
  using _status = progress(`Opening ${name}`);
  return await loadModel(name, {
    device: flags.device === undefined ? undefined : deviceNamed(flags.device),
    quantize: flags.quantize as LoadOptions["quantize"],
    drafts: flags.drafts,
    maxContext: flags.maxContext,
    ...more,
    onProgress: ({ phase, done, total }) => {
      // A log gets one line for each step, in place of a line that is redrawn.
      const step = `${PHASES[phase]} ${showBytes(total)}`;
      if (!process.stderr.isTTY && step !== announced) console.error(step);
      announced = step;
      if (performance.now() - drawnAt < REDRAW_MILLISECONDS) return;
      drawnAt = performance.now();
      progress(`${step}: ${Math.floor((100 * done) / total)}%`);
    },
  });
}
