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

const { Anthropic } = await import("@anthropic-ai/sdk");
const { betaZodTool } = await import("@anthropic-ai/sdk/helpers/beta/zod");
const { zodOutputFormat } = await import("@anthropic-ai/sdk/helpers/zod");
const client = new Anthropic();
const ASK = { model: MODEL, max_tokens: 200 };

describe.each([false, true])("Anthropic's client (streamed: %s)", (stream) => {
  const ask = (request) =>
    stream
      ? client.messages.stream({ ...ASK, ...request }).finalMessage()
      : client.messages.parse({ ...ASK, ...request });

  test.each([undefined, { type: "adaptive" }])("runs a tool loop, with thinking %j", async (thinking) => {
    const run = vi.fn(() => "21");
    const tools = [betaZodTool({ name: "weather", description: "The forecast", inputSchema: FORECAST, run })];
    const { content } = await client.beta.messages.toolRunner({
      ...ASK,
      messages: user(QUESTION),
      tools,
      thinking,
      stream,
    });
    expect(content.at(-1).text).toBe(ANSWER);
    expect(run.mock.calls.map(([it]) => it)).toEqual([ASKED]);
  });

  test("takes a second turn, and counts its tokens", async () => {
    const thinking = { type: "enabled", budget_tokens: 100 };
    const { role, content } = await ask({ messages: user(FIRST_TURN), thinking });
    expect(content).toMatchObject([
      { thinking: "Keep it.", signature: expect.stringMatching(/./) },
      { text: "Noted." },
    ]);
    const messages = [...user(FIRST_TURN), { role, content }, ...user(SECOND_TURN)];
    const { usage, ...second } = await ask({ messages });
    expect(second).toMatchObject({ content: [{ text: RECALLED }], stop_reason: "end_turn" });
    const { input_tokens } = await client.messages.countTokens({ model: MODEL, messages });
    expect(input_tokens).toBe(usage.input_tokens + usage.cache_read_input_tokens);
  });

  test("gives typed output", async () => {
    // Its helper moves the bounds of a number into a description.
    const schema = VERDICT.omit({ days: true });
    const message = await ask({ messages: user(FOR_VERDICT), output_config: { format: zodOutputFormat(schema) } });
    expect(message.parsed_output).toEqual(schema.parse(JSON.parse(message.content[0].text)));
  });

  test("reads a refusal", async () => {
    const failure = await ask({ messages: user(FIRST_TURN), model: "other" }).catch((it) => it);
    expect(failure).toBeInstanceOf(Anthropic.NotFoundError);
    expect(failure.error).toMatchObject({ type: "error", error: { type: "not_found_error" } });
  });
});

test("every answer has the types of its protocol", expectAnswersTyped);
