import { exitOnSignals } from "./interruption.ts";
import { runCommand } from "./runCommand.ts";

exitOnSignals();
process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? 0 : 1));
// Progress and logs that nobody reads are no reason to stop the work.
process.stderr.on("error", () => {});

await runCommand(process.argv.slice(2));
