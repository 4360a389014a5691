import { WarpfuseError } from "@warpfuse/core";
import { show } from "@warpfuse/core/kit";
import type { z } from "zod";

/** Checks `value`, and throws its first fault with the place where it lies. */
export function parseWith<T>(schema: z.ZodType<T>, value: unknown, name: string): T {
  const { data, error } = schema.safeParse(value, { reportInput: true });
  if (!error) return data;
  const [issue] = error.issues;
  const steps = issue.path.map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key)}`));
  const place = `${name}${steps.join("")}`;
  if (issue.code === "unrecognized_keys") {
    throw new WarpfuseError("ERR_ARGUMENT", `${show(issue.keys[0])} is unknown in ${place}`);
  }
  const problem = issue.message.replace(/^(Invalid \w+|Too \w+): /, "").replace(/, received \w+$/, "");
  throw new WarpfuseError("ERR_ARGUMENT", `${place} is ${show(issue.input)}: ${problem}`);
}
