import { WarpfuseError } from "@warpfuse/core";
import type { ContentfulStatusCode } from "hono/utils/http-status";

/** A failure in OpenAI's form. */
export class ApiError extends Error {
  readonly status: ContentfulStatusCode;
  readonly code: string | null;
  readonly #param: string | null;

  constructor(
    status: ContentfulStatusCode,
    message: string,
    details: { param?: string | undefined; code?: string } = {},
  ) {
    super(message);
    this.status = status;
    this.code = details.code ?? null;
    this.#param = details.param ?? null;
  }

  get body(): object {
    const type =
      this.status >= 500 ? "server_error" : this.status === 429 ? "rate_limit_error" : "invalid_request_error";
    return { error: { message: this.message, type, param: this.#param, code: this.code } };
  }
}

export const refusal = (param: string, problem: string): ApiError =>
  new ApiError(400, `${param} ${problem}`, { param });

/** How a protocol names the fields of the model's request. */
export interface FieldNames {
  /** The field to blame when the model names none. */
  readonly prompt: string;
  /** Replacements in a place that the model names, once that is in snake case. */
  readonly renamed?: readonly (readonly [RegExp, string])[];
}

/** In snake case, as all protocols have it. */
const fieldName = (option: string): string =>
  option === "templateVariables" ? "chat_template_kwargs" : option.replace(/[A-Z]/g, (it) => `_${it.toLowerCase()}`);

const PLACE = /(^|" is unknown in )request\.(\w[\w.[\]]*)/;

/** What the model refuses is the client's fault. */
export function asApiError(error: unknown, names?: FieldNames): ApiError {
  if (error instanceof ApiError) return error;
  if (!(error instanceof WarpfuseError)) return new ApiError(500, "the server failed; its log has the cause");
  if (error.code !== "ERR_ARGUMENT") return new ApiError(500, error.message, { code: error.code });
  let place = error.message.replace(/(?<=^request\.)\w+/, fieldName).match(PLACE)?.[2];
  for (const [ours, theirs] of names?.renamed ?? []) place = place?.replace(ours, theirs);
  const message = error.message.replace(PLACE, `$1${place}`).replace(/^ids\[/, "prompt[");
  const isTooLong = /^the prompt has .*the context/.test(message);
  return new ApiError(400, message, {
    param: place ?? names?.prompt,
    ...(isTooLong && { code: "context_length_exceeded" }),
  });
}
