import { chatRequest, optionsOf } from "../chatRequest.ts";
import { UsageError } from "../installedKernels.ts";
import type { ModelFlags } from "../modelFlags.ts";
import { openModel } from "../openModel.ts";
import { printJson } from "../output.ts";
import { picturePart, userMessage } from "../pictureParts.ts";
import { ReplyPrinter } from "../ReplyPrinter.ts";

export async function generate(
  name: string,
  text: string,
  flags: ModelFlags & { raw?: boolean; json?: boolean; image?: string[] },
): Promise<void> {
  const { image: paths = [] } = flags;
  if (text === "" && paths.length === 0) throw new UsageError("the text is empty");
  if (flags.raw && (flags.system !== undefined || flags.thinking !== undefined || paths.length > 0)) {
    throw new UsageError(
      "--raw skips the chat template, so it takes no --system, --image, --thinking or --no-thinking",
    );
  }
  const request = flags.raw
    ? { prompt: text, ...optionsOf(flags) }
    : chatRequest([userMessage(text, await Promise.all(paths.map(picturePart)))], flags);
  using model = await openModel(name, flags);
  const reply = await new ReplyPrinter(flags.json ? undefined : process.stdout, process.stderr).print(
    model.stream(request),
  );
  if (flags.json) printJson(reply);
}
