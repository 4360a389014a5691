// The root package's `prepare` script. npm sets this variable only while it prepares a clone for a git install.
import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";

const { _PACOTE_NO_PREPARE_: isGitInstall, ...inherited } = process.env;
if (isGitInstall) {
  // What npm just installed is of no use to pnpm, and npm's settings for it (such as --global) must not carry over.
  rmSync("node_modules", { recursive: true, force: true });
  const env = { ...inherited, CI: "true", npm_config_global: "false", npm_config_dry_run: "false" };
  execFileSync("npm", ["run", "workspace", "--", "bundle"], { stdio: "inherit", env });
}
