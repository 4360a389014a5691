import type { IncomingMessage } from "node:http";
import type { ApiError } from "../../ApiError.ts";

const TYPES: Readonly<Record<number, string>> = {
  401: "authentication_error",
  403: "permission_error",
  404: "not_found_error",
  413: "request_too_large",
  429: "rate_limit_error",
  503: "overloaded_error",
};

/** Anthropic's tool runner asks for a thread by default. On this code it goes on without one. */
export const NO_THREADS = "thread_unsupported_request";

export function anthropicError({ status, code, message }: ApiError): object {
  const type = TYPES[status] ?? (status >= 500 ? "api_error" : "invalid_request_error");
  // Agents shorten their history when they read these words.
  const start = code === "context_length_exceeded" ? "prompt is too long: " : "";
  const details = code === NO_THREADS ? { error_code: code, unsupported: ["thread"] } : undefined;
  return { type: "error", error: { type, message: start + message, details }, request_id: null };
}

/** A failure in the form that the request's client reads. */
export function errorBodyFor({ url = "", headers }: IncomingMessage, error: ApiError): object {
  return url.startsWith("/v1/messages") || "anthropic-version" in headers ? anthropicError(error) : error.body;
}
