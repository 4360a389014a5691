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

const { OpenAI } = await import("openai");
const { zodFunction, zodResponseFormat, zodResponsesFunction, zodTextFormat } = await import("openai/helpers/zod");
const client = new OpenAI();

describe.each([false, true])("chat completions (streamed: %s)", (stream) => {
  const ask = (request) =>
    stream
      ? client.chat.completions.stream({ model: MODEL, ...request }).finalChatCompletion()
      : client.chat.completions.parse({ model: MODEL, ...request });

  test("run a tool loop", async () => {
    const weather = vi.fn(() => "21");
    const tools = [zodFunction({ name: "weather", parameters: FORECAST, function: weather })];
    const runner = client.chat.completions.runTools({ model: MODEL, messages: user(QUESTION), tools, stream });
    expect(await runner.finalContent()).toBe(ANSWER);
    expect(weather.mock.calls.map(([it]) => it)).toEqual([ASKED]);
  });

  test("take a second turn", async () => {
    const [{ message }] = (await ask({ messages: user(FIRST_TURN) })).choices;
    const { choices } = await ask({ messages: [...user(FIRST_TURN), message, ...user(SECOND_TURN)] });
    expect(choices[0].message.content).toBe(RECALLED);
  });

  test("give typed output", async () => {
    const { choices } = await ask({ messages: user(FOR_VERDICT), response_format: zodResponseFormat(VERDICT, "it") });
    expect(choices[0].message.parsed).toEqual(VERDICT.parse(JSON.parse(choices[0].message.content)));
  });
});

describe.each([false, true])("responses (streamed: %s)", (stream) => {
  const ask = (request) =>
    stream
      ? client.responses.stream({ model: MODEL, ...request }).finalResponse()
      : client.responses.parse({ model: MODEL, ...request });

  test("run a tool loop, by the response's id or by its items", async () => {
    const tools = [zodResponsesFunction({ name: "weather", parameters: FORECAST })];
    const { id, output } = await ask({ input: QUESTION, tools });
    expect(output).toMatchObject([{ type: "reasoning" }, { name: "weather", parsed_arguments: ASKED }]);
    const result = { type: "function_call_output", call_id: output[1].call_id, output: "21" };
    expect((await ask({ previous_response_id: id, input: [result], tools })).output_text).toBe(ANSWER);
    expect((await ask({ input: [...user(QUESTION), ...output, result], tools })).output_text).toBe(ANSWER);
  });

  test("take a second turn", async () => {
    const { id } = await ask({ input: FIRST_TURN, reasoning: { summary: "auto" } });
    expect((await ask({ input: SECOND_TURN, previous_response_id: id })).output_text).toBe(RECALLED);
    expect((await client.responses.retrieve(id)).output_text).toBe("Noted.");
  });

  test("give typed output", async () => {
    const response = await ask({ input: FOR_VERDICT, text: { format: zodTextFormat(VERDICT, "it") } });
    expect(response.output_parsed).toEqual(VERDICT.parse(JSON.parse(response.output_text)));
  });

  test("tell when they are cut off", async () => {
    expect(await ask({ input: FIRST_TURN, max_output_tokens: 2 })).toMatchObject({
      status: "incomplete",
      incomplete_details: { reason: "max_output_tokens" },
      output: [{ type: "reasoning", status: "incomplete" }],
    });
  });
});

test("every answer has the types of its protocol", expectAnswersTyped);
