import { describe, expect, test, vi } from "vitest";
import { user } from "../servers.ts";
import {
  ANSWER,
  ASKED,
  expectAnswersTyped,
  FIRST_TURN,
  FOR_VERDICT,
  FORECAST,
  MODEL,
  QUESTION,
  RECALLED,
  SECOND_TURN,
  VERDICT,
} from "./loopback.ts";

const { generateText, Output, stepCountIs, streamText, tool } = await import("ai");
const { openai } = await import("@ai-sdk/openai");

describe.each([
  ["responses", "whole", openai(MODEL), generateText],
  ["responses", "streamed", openai(MODEL), streamText],
  ["chat completions", "whole", openai.chat(MODEL), generateText],
  ["chat completions", "streamed", openai.chat(MODEL), streamText],
])("the AI SDK through %s, %s,", (_, __, model, ask) => {
  test("runs a tool loop", async () => {
    const execute = vi.fn(async () => "21");
    const tools = { weather: tool({ inputSchema: FORECAST, execute }) };
    const result = await ask({ model, prompt: QUESTION, tools, stopWhen: stepCountIs(3) });
    expect(await result.text).toBe(ANSWER);
    expect(execute.mock.calls.map(([it]) => it)).toEqual([ASKED]);
  });

  test("takes a second turn", async () => {
    const { messages } = await (await ask({ model, prompt: FIRST_TURN })).response;
    const result = await ask({ model, messages: [...user(FIRST_TURN), ...messages, ...user(SECOND_TURN)] });
    expect(await result.text).toBe(RECALLED);
  });

  test("gives typed output", async () => {
    const result = await ask({ model, prompt: FOR_VERDICT, output: Output.object({ schema: VERDICT }) });
    expect(await result.output).toEqual(VERDICT.parse(JSON.parse(await result.text)));
  });
});

test("every answer has the types of its protocol", expectAnswersTyped);
