import type { Command } from "commander";
import { UsageError } from "./installedKernels.ts";

/** Of a flag's different values, commander would keep the last. Flags that collect theirs in an array may repeat. */
export function refuseRepeatedFlags(command: Command): void {
  const given = new Map<string, { value: unknown; words: string }>();
  for (const option of command.options) {
    command.on(`option:${option.name()}`, (text?: string) => {
      const name = option.attributeName();
      const [value, earlier] = [command.getOptionValue(name), given.get(name)];
      const words = text === undefined ? `${option.long}` : `${option.long} ${text}`;
      if (earlier && earlier.value !== value && !Array.isArray(value))
        throw new UsageError(`${earlier.words} and ${words} cannot both be obeyed; give one`);
      given.set(name, { value, words });
    });
  }
}
