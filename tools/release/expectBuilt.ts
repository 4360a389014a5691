// Each native package's `prepack`: a tarball without its CUDA code would install, and then run on no GPU.
import { existsSync, readFileSync } from "node:fs";

const built: string[] = existsSync("lib/build.json")
  ? JSON.parse(readFileSync("lib/build.json", "utf8")).architectures
  : [];
const missing = ["80-real", "90a-real", "80-virtual"].filter((it) => !built.includes(it));
if (missing.length > 0) {
  console.error(`This package was not built for ${missing.join(", ")}. With nvcc installed, use \`npm run tarballs\`.`);
  process.exit(1);
}
