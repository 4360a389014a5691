// The loads under which servers are compared, and what is recorded of each.
import type { LoadResult, LoadShape } from "../../packages/cli/dist/load/measureLoad.js";

export type Workload = Pick<LoadShape, "requests" | "rounds" | "input" | "output" | "spread">;

export const WORKLOADS: Readonly<Record<string, Workload>> = {
  "1-client": { requests: 1, rounds: 2, input: 256, output: 1024 },
  "4-clients": { requests: 4, rounds: 1, input: 256, output: 1024 },
  "16-clients": { requests: 16, rounds: 1, input: 256, output: 1024 },
  "64-clients": { requests: 64, rounds: 1, input: 256, output: 1024 },
  "prompt-1k": { requests: 1, rounds: 5, input: 1024, output: 1 },
  "prompt-8k": { requests: 1, rounds: 3, input: 8192, output: 1 },
  "prompt-32k": { requests: 1, rounds: 1, input: 32768, output: 512 },
  // Lengths vary, so that prompts keep arriving while other replies are under way.
  mixed: { requests: 32, rounds: 3, input: 2048, output: 256, spread: 0.5 },
};

/** One server's results on one model, as `NAME.warpfuse.json` or `NAME.vllm.json`. */
export interface ServingResults {
  readonly commit: string;
  readonly server: string;
  /** From the start of the process until it listens. Only for a server that the program starts itself. */
  readonly readySeconds?: number;
  readonly workloads: Readonly<Record<string, Workload & LoadResult>>;
}
