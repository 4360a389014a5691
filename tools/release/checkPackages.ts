// What must hold of the packages as they would be published.
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { Extractor, ExtractorConfig, ExtractorLogLevel } from "@microsoft/api-extractor";
import { entryPoints, packageNames, packInto, run } from "../shell.ts";

function reportOn(name: string, entry: string, updates: boolean): boolean {
  const folder = resolve("packages", name);
  const main = join(folder, `dist/${entry}.d.ts`);
  const silent = { default: { logLevel: ExtractorLogLevel.None, addToApiReportFile: false } };
  const reportFileName = entry === "index" ? name : `${name}-${entry}`;
  const config = ExtractorConfig.prepare({
    configObjectFullPath: undefined,
    packageJsonFullPath: join(folder, "package.json"),
    configObject: {
      projectFolder: folder,
      mainEntryPointFilePath: main,
      newlineKind: "lf",
      compiler: {
        overrideTsconfig: {
          files: [main],
          compilerOptions: { module: "nodenext", lib: ["esnext"], types: ["node"], skipLibCheck: true },
        },
      },
      apiReport: {
        enabled: true,
        reportFileName,
        reportFolder: resolve("api"),
        reportTempFolder: resolve(".reports"),
        includeForgottenExports: true,
      },
      messages: {
        extractorMessageReporting: { ...silent, "ae-forgotten-export": silent.default },
        tsdocMessageReporting: silent,
      },
    },
  });
  const { apiReportChanged, errorCount } = Extractor.invoke(config, {
    localBuild: updates,
    messageCallback: (it) => (it.handled = it.category === "console"),
  });
  return errorCount === 0 && (updates || !apiReportChanged);
}

/** Compares each entry point's types with its report in api/, or rewrites the reports. */
export function checkApi(updates: boolean): void {
  for (const folder of ["api", ".reports"]) mkdirSync(folder, { recursive: true });
  const changed = entryPoints().filter(([name, entry]) => !reportOn(name, entry, updates));
  if (changed.length > 0)
    throw new Error(`The API of ${changed.map(([name]) => name)} changed: run \`npm run api\`, and review api/.`);
}

/** As in a project without `skipLibCheck`. A parameter that destructures an `@internal` member fails there. */
export function checkDeclarations(): void {
  const flags = ["--ignoreConfig", "--noEmit", "--strict", "--module", "nodenext", "--types", "node"];
  run("tsc", [...flags, ...entryPoints().map(([name, entry]) => `packages/${name}/dist/${entry}.d.ts`)]);
}

export function checkPackages(): void {
  checkDeclarations();
  const folder = mkdtempSync(join(tmpdir(), "warpfuse-"));
  try {
    for (const name of packageNames()) {
      const tarball = packInto(folder, name);
      run("publint", ["run", tarball, "--strict", "--level=warning"]);
      run("attw", [tarball, "--profile=esm-only", "--quiet", "--no-definitely-typed"]);
    }
  } finally {
    rmSync(folder, { recursive: true });
  }
}
