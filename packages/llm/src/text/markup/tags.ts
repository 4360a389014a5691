export const TAGS = { think: "<think>", endThink: "</think>", call: "<tool_call>", endCall: "</tool_call>" } as const;

/** Qwen3.5's markup inside a call. A name and `>` follow each opening tag. */
export const XML = {
  function: "<function=",
  endFunction: "</function>",
  parameter: "<parameter=",
  endParameter: "</parameter>",
} as const;
