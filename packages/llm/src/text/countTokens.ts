import { WarpfuseError } from "@warpfuse/core";
import { prepareRequest, type RequestContext } from "./prepareRequest.ts";

/** A caller counts to learn how much must go, so counting goes on this far past the context. */
const SPARE_TOKENS = 2 ** 18;

export async function countTokens(request: unknown, context: RequestContext): Promise<number> {
  const { maxContext, vocabulary } = context.limits;
  const limits = { maxContext: maxContext + SPARE_TOKENS, vocabulary };
  try {
    return (await prepareRequest(request, { ...context, limits })).job.prompt.length;
  } catch (error) {
    if (!(error instanceof WarpfuseError && /^the prompt has .*the context/.test(error.message))) throw error;
    throw new WarpfuseError(
      "ERR_ARGUMENT",
      `the prompt has too much to count, far past the context of ${maxContext} tokens`,
    );
  }
}
