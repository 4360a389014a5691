// Words the faults that zod finds. Core does not depend on zod, so it declares what it reads of it.
import { show } from "./expectations.ts";
import { type ErrorCode, WarpfuseError } from "./WarpfuseError.ts";

export interface SchemaIssue {
  readonly path: readonly PropertyKey[];
  readonly message: string;
  readonly input?: unknown;
  /** Those that a strict object does not know. */
  readonly keys?: readonly string[];
}

export interface Schema<T> {
  safeParse(
    value: unknown,
    options: { reportInput: true },
  ): { success: true; data: T } | { success: false; error: { issues: readonly SchemaIssue[] } };
}

/** What follows the name of the place: "is 3: expected string". */
export function problemOf({ input, message }: SchemaIssue): string {
  const expected = message.replace(/^(Invalid \w+|Too \w+): /, "").replace(/, received \w+$/, "");
  return `is ${input === undefined ? "missing" : show(input)}: ${expected}`;
}

/** Checks `value`, and throws its first fault with the place where it lies. The top of a file has the name "". */
export function parseWith<T>(schema: Schema<T>, value: unknown, name: string, code: ErrorCode = "ERR_ARGUMENT"): T {
  const result = schema.safeParse(value, { reportInput: true });
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  const steps = issue.path.map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key)}`));
  const place = `${name}${steps.join("")}`.replace(/^\./, "");
  if (issue.keys) throw new WarpfuseError(code, `${show(issue.keys[0])} is unknown${place && ` in ${place}`}`);
  throw new WarpfuseError(code, `${place || "it"} ${problemOf(issue)}`);
}
