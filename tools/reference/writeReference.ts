import { Application } from "typedoc";
import { entryPoints, fail } from "../shell.ts";

const FOLDER = "reference";

/** Writes the API reference from the comments in the built packages' declarations. */
export async function writeReference(): Promise<void> {
  const application = await Application.bootstrap({
    name: "Warpfuse",
    tsconfig: "tools/reference/tsconfig.json",
    entryPoints: entryPoints().map(([name, entry]) => `packages/${name}/dist/${entry}.d.ts`),
    readme: "none",
    disableSources: true,
    excludePrivate: true,
    // The types of options are often not exported by name.
    validation: { notExported: false, invalidLink: true },
    logLevel: "Warn",
  });
  const project = (await application.convert()) ?? fail("TypeDoc could not read the packages.");
  for (const module of project.children ?? []) module.name = `@warpfuse/${module.name.replace("/dist", "")}`;
  application.validate(project);
  await application.generateDocs(project, FOLDER);
  if (application.logger.hasErrors() || application.logger.hasWarnings()) fail("The API reference has faults.");
  console.log(`The API reference is ${FOLDER}/index.html.`);
}
