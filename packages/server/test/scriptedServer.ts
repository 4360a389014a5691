import { setImmediate } from "node:timers/promises";
import { LanguageModel } from "@warpfuse/llm";
import { real } from "./heldModel.ts";
import { open } from "./servers.ts";

export const CALL =
  "<tool_call>\n<function=f>\n<parameter=n>\n12345678901234567891\n</parameter>\n</function>\n</tool_call>";
export const PARAMETERS = { type: "object", properties: { n: { type: "integer" } } };

/** A server whose model writes `script`, `perPass` tokens a pass. If the script does not end the turn, it fails there. */
export async function scriptedServer(script, { perPass = 1, ...options } = {}) {
  const { tokenizer } = real;
  const prompts = [];
  const jobs = [];
  const engine = {
    vocabulary: 448,
    maxContext: 4096,
    maxRequests: 2,
    drafts: 0,
    load: real.load,
    failure: new Promise(() => {}),
    async run(job, take) {
      jobs.push(job);
      prompts.push(tokenizer.decode(job.prompt));
      const ids = tokenizer.encode(script);
      for (let start = 0; start < ids.length; start += perPass) {
        await setImmediate();
        if (take({ tokens: ids.slice(start, start + perPass), cachedTokens: 2 }) !== undefined) return;
      }
    },
  };
  const model = new LanguageModel({ engine, tokenizer, folder: { config: {}, generationConfig: {} } });
  const opened = await open(model, options);
  /** With the answer's JSON, or its events. */
  async function ask(path, body, headers = {}) {
    const answer = await opened.call(path, body, headers);
    const events = [...answer.text.matchAll(/^event: (.*)\ndata: (.*)\n\n/gm)].map(([, name, json]) => ({
      ...JSON.parse(json),
      event: name,
    }));
    return { ...answer, events, json: events.length > 0 ? undefined : JSON.parse(answer.text) };
  }
  return { ...opened, ask, prompts, jobs };
}

/** The events' names, with a run of equal ones as one. */
export const namesOf = (events) => events.map((it) => it.event).filter((it, i, all) => it !== all[i - 1]);
