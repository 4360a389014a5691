import { WarpfuseError } from "@warpfuse/core";
import type { Dispatcher } from "undici";
import { TransientError } from "./Retries.ts";

type Answer = Pick<Dispatcher.ResponseData, "statusCode" | "headers">;

export const GATED =
  "the model is gated; accept its terms on its page, and set HF_TOKEN to a token that may read it, or run `hf auth login`";

const BY_CODE = new Map([
  ["GatedRepo", GATED],
  ["RevisionNotFound", "the Hub no longer has the commit that the cache names; delete the model's refs/main there"],
]);

const BY_STATUS: Readonly<Record<number, string>> = {
  401: "there is no such folder, and the Hub has no such public model; for a private or gated one, set a valid HF_TOKEN",
  403: "the Hub denies access; accept the model's terms on its page, and set HF_TOKEN to a token that may read it",
  404: "there is no such folder, and no such model on the Hub",
  407: "the proxy wants a name and password in its URL",
  429: "the Hub limits the rate of requests, less so with HF_TOKEN",
};

/** From `Retry-After`, in seconds or as a date, or from the Hub's `RateLimit: "api";r=0;t=SECONDS`. */
function askedWaitMs({ statusCode, headers }: Answer): number | undefined {
  const untilReset = statusCode === 429 ? /\bt=(\d+)/.exec(String(headers.ratelimit))?.[1] : undefined;
  const asked = String(headers["retry-after"] ?? untilReset);
  const waitMs = /^[\d.]+$/.test(asked) ? 1000 * Number(asked) : Date.parse(asked) - Date.now();
  return Number.isNaN(waitMs) ? undefined : Math.max(waitMs, 0);
}

/** The error for a status that is no success, which says what to do. `file` is the one that was asked for, if any. */
export function refusalOf(answer: Answer, file?: string): WarpfuseError {
  const { statusCode: status, headers } = answer;
  const reason =
    BY_CODE.get(String(headers["x-error-code"])) ??
    (file && status === 404 ? `the Hub lists ${file}, but does not serve it` : BY_STATUS[status]) ??
    "the Hub failed to answer";
  const message = `${reason} (HTTP ${status})`;
  if (status !== 408 && status !== 429 && status < 500) return new WarpfuseError("ERR_FILE", message);
  return new TransientError(message, { waitMs: askedWaitMs(answer) });
}
