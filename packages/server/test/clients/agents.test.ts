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

const { Agent, run, setTracingDisabled, tool } = await import("@openai/agents");
setTracingDisabled(true);

describe.each([false, true])("OpenAI's Agents (streamed: %s)", (stream) => {
  async function ask(settings, input, options = {}) {
    const result = await run(new Agent({ name: "Toy", model: MODEL, ...settings }), input, { stream, ...options });
    await result.completed;
    return result;
  }

  test("run a tool loop", async () => {
    const execute = vi.fn(async () => "21");
    const tools = [tool({ name: "weather", description: "The forecast", parameters: FORECAST, execute })];
    expect((await ask({ tools }, QUESTION)).finalOutput).toBe(ANSWER);
    expect(execute.mock.calls.map(([it]) => it)).toEqual([ASKED]);
  });

  test("take a second turn, by the history or by the response's id", async () => {
    const { history, lastResponseId } = await ask({}, FIRST_TURN);
    expect((await ask({}, [...history, ...user(SECOND_TURN)])).finalOutput).toBe(RECALLED);
    expect((await ask({}, SECOND_TURN, { previousResponseId: lastResponseId })).finalOutput).toBe(RECALLED);
  });

  test("give typed output", async () => {
    expect(VERDICT.safeParse((await ask({ outputType: VERDICT }, FOR_VERDICT)).finalOutput).error).toBeUndefined();
  });
});

test("every answer has the types of its protocol", expectAnswersTyped);
