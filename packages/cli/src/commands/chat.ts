import { device as deviceNamed, WarpfuseError } from "@warpfuse/core";
import type { LanguageModel, Message } from "@warpfuse/llm";
import { chatRequest } from "../chatRequest.ts";
import { catchInterrupt, leaveInterruptToSystem } from "../interruption.ts";
import type { ModelFlags } from "../modelFlags.ts";
import { openModel } from "../openModel.ts";
import { printable } from "../output.ts";
import { ReplyPrinter } from "../ReplyPrinter.ts";
import { Turns } from "../Turns.ts";

const HELP = `/clear  forget the conversation
/exit   leave, as Ctrl-D does
/help   show this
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

/** Gives whether the chat goes on. */
function obey(command: string, history: Message[], { isInteractive }: Turns): boolean {
  if (["/exit", "/quit", "/bye"].includes(command)) return false;
  if (command === "/clear") history.length = 0;
  else if (["/help", "/?"].includes(command)) console.error(HELP);
  else {
    console.error(`warpfuse: ${printable(command)} is not a command, and was not sent to the model\n${HELP}`);
    if (!isInteractive) process.exitCode = 1;
  }
  return true;
}

export async function chat(name: string, flags: ModelFlags): Promise<void> {
  using model = await openModel(name, flags);
  using turns = new Turns();
  const history: Message[] = [];
  if (turns.isInteractive) console.error("Ctrl-C stops a reply, Ctrl-D leaves, and /help lists the commands.");
  for await (const content of turns) {
    if (COMMAND.test(content) && !obey(content.trimEnd(), history, turns)) return;
    if (COMMAND.test(content) || content.trim() === "") continue;
    const question: Message = { role: "user", content };
    try {
      history.push(question, await answer(model, [...history, question], flags));
    } catch (error) {
      // A person can go on with a shorter message, and keeps the conversation.
      if (!turns.isInteractive || !(error instanceof WarpfuseError) || error.code !== "ERR_ARGUMENT") throw error;
      console.error(`warpfuse: ${printable(error.message)}`);
    }
  }
}
