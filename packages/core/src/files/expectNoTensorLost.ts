import { stat } from "node:fs/promises";
import { show } from "../expectations.ts";
import { WarpfuseError } from "../WarpfuseError.ts";
import { InputFile } from "./InputFile.ts";
import { listTensors, looksLikeTensors } from "./listTensors.ts";

/**
 * Refuses an output that would replace a file of tensors, unless `isReplaceable` accepts each of them. It is given a
 * tensor's name, and all names in the file.
 */
export async function expectNoTensorLost(
  output: string,
  isReplaceable: (name: string, all: readonly string[]) => boolean,
): Promise<void> {
  const refusal = (problem: string): WarpfuseError =>
    new WarpfuseError("ERR_ARGUMENT", `${output} exists, and ${problem}; write to another file, or remove it first`);
  const old = await stat(output).catch(() => undefined);
  if (!old?.isFile() || !(await InputFile.with(output, looksLikeTensors))) return;
  const { entries, unreadable = [] } = await listTensors(output).catch((error) => {
    throw refusal(`may hold tensors that would be lost (${error.message})`);
  });
  const names = [...entries, ...unreadable].map((it) => it.name);
  const [lost, ...more] = names.filter((name) => !isReplaceable(name, names));
  if (lost !== undefined) throw refusal(`would lose ${show(lost)}${more.length > 0 ? ` and ${more.length} more` : ""}`);
}
