import { WarpfuseError } from "@warpfuse/core";
import type { ContentfulStatusCode } from "hono/utils/http-status";

/** A failure in OpenAI's form. */
export class ApiError extends Error {
  readonly status: ContentfulStatusCode;
  readonly #details: { readonly param?: string | undefined; readonly code?: string };

  constructor(
    status: ContentfulStatusCode,
    message: string,
    details: { param?: string | undefined; code?: string } = {},
  ) {
    super(message);
    this.status = status;
    this.#details = details;
  }

  get body(): object {
    const { param = null, code = null } = this.#details;
    const type =
      this.status >= 500 ? "server_error" : this.status === 429 ? "rate_limit_error" : "invalid_request_error";
    return { error: { message: this.message, type, param, code } };
  }
}

export const refusal = (param: string, problem: string): ApiError =>
  new ApiError(400, `${param} ${problem}`, { param });

/** The model's options that a protocol has under another name than the same in snake case. */
const FIELD_NAMES: Readonly<Record<string, string>> = {
  schema: "response_format",
  templateVariables: "chat_template_kwargs",
};

const fieldName = (option: string): string =>
  FIELD_NAMES[option] ?? option.replace(/[A-Z]/g, (it) => `_${it.toLowerCase()}`);

/** What the model refuses is the client's fault, and lies in `promptField` unless the message names a place. */
export function asApiError(error: unknown, promptField?: string): ApiError {
  if (error instanceof ApiError) return error;
  if (!(error instanceof WarpfuseError)) return new ApiError(500, "the server failed; its log has the cause");
  if (error.code !== "ERR_ARGUMENT") return new ApiError(500, error.message, { code: error.code });
  const named = error.message.replace(/(?<=^request\.)\w+/, fieldName);
  const [, place] = named.match(/(?:^|" is unknown in )request\.(\w[\w.[\]]*)/) ?? [];
  const message = named.replace(/(^|" is unknown in )request\./, "$1").replace(/^ids\[/, "prompt[");
  const isTooLong = /^the prompt has .*the context/.test(message);
  return new ApiError(400, message, {
    param: place ?? promptField,
    ...(isTooLong && { code: "context_length_exceeded" }),
  });
}
