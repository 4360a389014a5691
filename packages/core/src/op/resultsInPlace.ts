import { Tensor } from "../tensor/Tensor.ts";
import type { OpDefinition } from "./OpDefinition.ts";

/** The results given in `options.out` that start where their `inPlace` input does. */
export function resultsInPlace({ inPlace }: OpDefinition, inputs: unknown, out: unknown): string[] {
  const names: string[] = [];
  if (out === undefined) return names;
  for (const name in inPlace) {
    const input = (inputs as Record<string, unknown> | undefined)?.[inPlace[name]];
    const result = out instanceof Tensor ? out : (out as Record<string, unknown> | null)?.[name];
    if (input instanceof Tensor && result instanceof Tensor && input.region.address === result.region.address) {
      names.push(name);
    }
  }
  return names;
}
