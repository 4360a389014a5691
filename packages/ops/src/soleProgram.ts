import type { Launch, Program } from "@warpfuse/core/kit";

/** The program of an operation that has nothing to choose. */
export function soleProgram(name: string, ...launches: Launch[]): Program<Record<never, never>> {
  return { name, reason: "it is the only program", config: {}, launches };
}
