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

const { ChatOpenAI } = await import("@langchain/openai");
const { createAgent, tool } = await import("langchain");

// Not `streaming: true`, with which LangChain downloads a tokenizer to estimate the usage.
describe.each([{}, { useResponsesApi: true }])("LangChain with %j", (options) => {
  const model = new ChatOpenAI({ model: MODEL, ...options });

  test("runs a tool loop", async () => {
    const weather = vi.fn(async () => "21");
    const agent = createAgent({ model, tools: [tool(weather, { name: "weather", schema: FORECAST })] });
    const { messages } = await agent.invoke({ messages: user(QUESTION) });
    expect(messages.at(-1).text).toBe(ANSWER);
    expect(weather.mock.calls.map(([it]) => it)).toEqual([ASKED]);
  });

  test("takes a second turn", async () => {
    const first = await model.invoke(FIRST_TURN);
    expect((await model.invoke([...user(FIRST_TURN), first, ...user(SECOND_TURN)])).text).toBe(RECALLED);
  });

  test("streams a call", async () => {
    const chunks = await Array.fromAsync(
      await model.bindTools([{ name: "weather", schema: FORECAST }]).stream(QUESTION),
    );
    expect(chunks.reduce((all, it) => all.concat(it)).tool_calls).toMatchObject([{ name: "weather", args: ASKED }]);
  });

  test("gives typed output", async () => {
    expect(VERDICT.safeParse(await model.withStructuredOutput(VERDICT).invoke(FOR_VERDICT)).error).toBeUndefined();
  });
});

test("every answer has the types of its protocol", expectAnswersTyped);
