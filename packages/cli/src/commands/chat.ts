import { device as deviceNamed, WarpfuseError } from "@warpfuse/core";
import type { ContentPart, LanguageModel, Message } from "@warpfuse/llm";
import { chatRequest } from "../chatRequest.ts";
import { UsageError } from "../installedKernels.ts";
import { catchInterrupt, leaveInterruptToSystem } from "../interruption.ts";
import type { ModelFlags } from "../modelFlags.ts";
import { openModel } from "../openModel.ts";
import { printable } from "../output.ts";
import { picturePart, typedPath, userMessage } from "../pictureParts.ts";
import { ReplyPrinter } from "../ReplyPrinter.ts";
import { Turns } from "../Turns.ts";

const HELP = `/image FILE  show a picture with the next message
/clear       forget the conversation
/exit        leave, as Ctrl-D does
/help        show this
Ctrl-C stops a reply. A paste of several lines is one message. Put a space before a message that looks like a command.`;

/** One line that begins with a slash and a word. A path such as /etc/hosts is none. */
const COMMAND = /^\/[\w?-]+( .*)?$/;

/** The assistant's turn, as far as it got before any Ctrl-C. */
async function answer(model: LanguageModel, turns: readonly Message[], flags: ModelFlags): Promise<Message> {
  const stop = new AbortController();
  const { signal } = stop;
  // The CPU hears nothing during a prompt, which can take minutes. So until a token comes, Ctrl-C ends the command.
  const isOnCpu = deviceNamed(flags.device).kind === "cpu";
  let handling = isOnCpu ? leaveInterruptToSystem() : catchInterrupt(stop);
  const onFirstToken = (): void => {
    handling[Symbol.dispose]();
    handling = catchInterrupt(stop);
  };
  const printer = new ReplyPrinter(process.stdout, process.stderr);
  try {
    await printer.print(model.stream({ ...chatRequest(turns, flags), signal }), isOnCpu ? onFirstToken : undefined);
  } catch (error) {
    if (!signal.aborted) throw error;
    console.error("Stopped.");
  } finally {
    handling[Symbol.dispose]();
  }
  return { role: "assistant", content: printer.text, reasoning_content: printer.reasoning };
}

interface Conversation {
  readonly history: Message[];
  /** For the next message. */
  readonly pictures: ContentPart[];
}

/** A picture that the model would refuse is refused now, and not with the message after it. */
async function attach(path: string, { pictures }: Conversation, model: LanguageModel): Promise<void> {
  if (path === "") throw new UsageError("/image needs a file, as in /image photo.jpg");
  const part = await picturePart(typedPath(path));
  await model.countTokens({ messages: [userMessage("", [part])] });
  pictures.push(part);
}

/** Gives whether the chat goes on. */
async function obey(
  command: string,
  conversation: Conversation,
  model: LanguageModel,
  { isInteractive }: Turns,
): Promise<boolean> {
  if (["/exit", "/quit", "/bye"].includes(command)) return false;
  if (command === "/clear") for (const it of [conversation.history, conversation.pictures]) it.length = 0;
  else if (/^\/image( |$)/.test(command)) await attach(command.slice("/image".length).trim(), conversation, model);
  else if (["/help", "/?"].includes(command)) console.error(HELP);
  else {
    console.error(`warpfuse: ${printable(command)} is not a command, and was not sent to the model\n${HELP}`);
    if (!isInteractive) process.exitCode = 1;
  }
  return true;
}

const isMendable = (error: unknown): error is Error =>
  error instanceof UsageError || (error instanceof WarpfuseError && ["ERR_ARGUMENT", "ERR_FILE"].includes(error.code));

export async function chat(name: string, flags: ModelFlags): Promise<void> {
  using model = await openModel(name, flags);
  using turns = new Turns();
  const conversation: Conversation = { history: [], pictures: [] };
  const { history, pictures } = conversation;
  if (turns.isInteractive) console.error("Ctrl-C stops a reply, Ctrl-D leaves, and /help lists the commands.");
  for await (const content of turns) {
    const attached = pictures.length;
    try {
      if (COMMAND.test(content) && !(await obey(content.trimEnd(), conversation, model, turns))) break;
      if (COMMAND.test(content) || content.trim() === "") continue;
      const question = userMessage(content, pictures.splice(0));
      history.push(question, await answer(model, [...history, question], flags));
    } catch (error) {
      // A person can go on with a shorter message or another file, and keeps the conversation.
      if (!turns.isInteractive || !isMendable(error)) throw error;
      console.error(`warpfuse: ${printable(error.message)}`);
      if (pictures.length < attached) console.error("The message's pictures were dropped with it; give /image again.");
    }
  }
  if (pictures.length > 0) console.error("warpfuse: no message followed /image, so the model did not see the picture");
}
