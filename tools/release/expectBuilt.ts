// Each native package's `prepack`: a tarball without its CUDA code would install, and then run on no GPU.

import { existsSync } from "node:fs";
import { GENERAL } from "../native/architectures.ts";
import { readJson } from "../shell.ts";

const built = existsSync("lib/build.json") ? readJson<{ architectures: string[] }>("lib/build.json").architectures : [];
const missing = GENERAL.filter((it) => !built.includes(it));
if (missing.length > 0) {
  console.error(`This package was not built for ${missing.join(", ")}. With nvcc installed, use \`npm run tarballs\`.`);
  process.exit(1);
}
