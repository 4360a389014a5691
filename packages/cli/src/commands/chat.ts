import { createInterface } from "node:readline";
import { device as deviceNamed, WarpfuseError } from "@warpfuse/core";
import type { LanguageModel, Message } from "@warpfuse/llm";
import { chatRequest } from "../chatRequest.ts";
import { catchInterrupt, interrupt, leaveInterruptToSystem } from "../interruption.ts";
import type { ModelFlags } from "../modelFlags.ts";
import { openModel } from "../openModel.ts";
import { printable } from "../output.ts";
import { ReplyPrinter } from "../ReplyPrinter.ts";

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

export async function chat(name: string, flags: ModelFlags): Promise<void> {
  using model = await openModel(name, flags);
  const isInteractive = process.stdin.isTTY;
  const lines = createInterface({ input: process.stdin, output: isInteractive ? process.stderr : undefined });
  // In a terminal, readline takes Ctrl-C as a key, so no signal is sent.
  lines.on("SIGINT", () => interrupt("SIGINT"));
  let asks = isInteractive;
  lines.on("close", () => {
    asks = false;
  });
  const history: Message[] = [];
  if (asks) console.error("Ctrl-C stops a reply, and Ctrl-D leaves.");
  if (asks) lines.prompt();
  try {
    for await (const line of lines) {
      const question: Message = { role: "user", content: line.replace(/^\uFEFF/, "") };
      try {
        if (line.trim() !== "") history.push(question, await answer(model, [...history, question], flags));
      } catch (error) {
        // A person can go on with a shorter message, and keeps the conversation.
        if (!isInteractive || !(error instanceof WarpfuseError) || error.code !== "ERR_ARGUMENT") throw error;
        console.error(`warpfuse: ${printable(error.message)}`);
      }
      if (asks) lines.prompt();
    }
  } finally {
    lines.close();
  }
}
