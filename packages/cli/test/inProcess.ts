import { Readable } from "node:stream";
import { format } from "node:util";
import { vi } from "vitest";
import { runCommand } from "../dist/runCommand.js";

/**
 * As `warpfuse`, without the start of a process, which costs more than most commands. Each command keeps a test in a
 * process of its own, as do signals and the settings that are read once.
 */
export async function inProcess(args, { cwd = ".", input = "" } = {}) {
  const printed = { stdout: "", stderr: "" };
  const print = (stream, text) => {
    printed[stream] += text;
    return true;
  };
  const spies = [
    vi.spyOn(process, "stdin", "get").mockReturnValue(Readable.from([Buffer.from(input)])),
    vi.spyOn(process.stdout, "write").mockImplementation((text) => print("stdout", text)),
    vi.spyOn(process.stderr, "write").mockImplementation((text) => print("stderr", text)),
    vi.spyOn(console, "log").mockImplementation((...parts) => print("stdout", `${format(...parts)}\n`)),
    vi.spyOn(console, "error").mockImplementation((...parts) => print("stderr", `${format(...parts)}\n`)),
    vi.spyOn(process, "emitWarning").mockImplementation((warning) => print("stderr", `${warning}\n`)),
  ];
  const home = process.cwd();
  vi.stubEnv("WARPFUSE_DEVICE", "cpu");
  try {
    process.chdir(cwd);
    await runCommand(args);
    return { status: process.exitCode ?? 0, ...printed };
  } finally {
    process.exitCode = undefined;
    process.chdir(home);
    vi.unstubAllEnvs();
    for (const spy of spies) spy.mockRestore();
  }
}
