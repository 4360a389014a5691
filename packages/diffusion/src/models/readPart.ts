import { formatError, show } from "@warpfuse/core/kit";
import type { z } from "zod";

/** Checks a part's config. Keys that begin with an underscore only say what wrote it, but for the class's name. */
export function readPart<T>(schema: z.ZodType<T>, json: unknown, file: string): T {
  const isKept = ([key]: [string, unknown]): boolean => key === "_class_name" || !key.startsWith("_");
  const { data, error } = schema.safeParse(Object.fromEntries(Object.entries(json ?? {}).filter(isKept)), {
    reportInput: true,
  });
  if (!error) return data;
  const [issue] = error.issues;
  if (issue.code === "unrecognized_keys") throw formatError(`${file}: ${show(issue.keys[0])} is not supported`);
  throw formatError(
    `${file}: ${issue.path.join(".")} is ${show(issue.input)}; ${issue.message.replace(/^[^:]+: /, "")}`,
  );
}
