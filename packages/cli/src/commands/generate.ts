import { chatRequest, optionsOf } from "../chatRequest.ts";
import { UsageError } from "../installedKernels.ts";
import type { ModelFlags } from "../modelFlags.ts";
import { openModel } from "../openModel.ts";
import { printJson } from "../output.ts";
import { ReplyPrinter } from "../ReplyPrinter.ts";

export async function generate(
  name: string,
  text: string,
  flags: ModelFlags & { raw?: boolean; json?: boolean },
): Promise<void> {
  if (text === "") throw new UsageError("the text is empty");
  if (flags.raw && (flags.system !== undefined || flags.thinking !== undefined)) {
    throw new UsageError("--raw skips the chat template, so it takes no --system, --thinking or --no-thinking");
  }
  const request = flags.raw
    ? { prompt: text, ...optionsOf(flags) }
    : chatRequest([{ role: "user", content: text }], flags);
  using model = await openModel(name, flags);
  const reply = await new ReplyPrinter(flags.json ? undefined : process.stdout, process.stderr).print(
    model.stream(request),
  );
  if (flags.json) printJson(reply);
}
