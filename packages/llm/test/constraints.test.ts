// Grammars, minTokens, logit biases and the prompt's log probabilities, on a real model.
import { describeDevices, expectFailure } from "@warpfuse/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { BatchingEngine } from "../dist/engine/BatchingEngine.js";
import { CHATS, QWEN_CHAT } from "./folders.ts";
import { grammarOf, scatteredGrammar } from "./grammars.ts";
import { CallLog, GREEDY, openRunner } from "./passes.ts";

const [COUNT, REPEAT] = CHATS;
const END_TOKENS = new Set([0, 2]);
const SLOW = 300_000;

async function run(engine, job, onPass = () => {}) {
  const passes = [];
  await engine.run(
    { prompt: COUNT.ids, maxTokens: 16, endTokens: END_TOKENS, sampling: GREEDY, ...job },
    (progress) => {
      passes.push(progress);
      onPass();
    },
  );
  return { tokens: passes.flatMap(({ tokens }) => tokens), passes };
}

async function rowsOf(engine, ids) {
  using logits = await engine.logits(ids);
  const all = await logits.toArray();
  return ids.map((_, at) => all.subarray(at * engine.vocabulary, (at + 1) * engine.vocabulary));
}

/** Each token is the likeliest by `scoreOf`, but for the rounding in which a step differs from a prefill. */
async function expectGreedy(engine, prompt, reply, scoreOf) {
  const rows = (await rowsOf(engine, [...prompt, ...reply])).slice(prompt.length - 1);
  for (const [t, token] of reply.entries()) {
    const scores = rows[t].map((logit, id) => scoreOf(logit, id, reply.slice(0, t)));
    expect(Math.max(...scores) - scores[token], `token ${t}`).toBeLessThan(0.3);
  }
}

describeDevices("constrained decoding", (device) => {
  async function open(options = {}, rows = {}) {
    const runner = await openRunner(QWEN_CHAT, { device, maxContext: 256, maxRequests: 8, drafts: 3, ...options });
    runner.capacity = { ...runner.capacity, rows: { ...runner.capacity.rows, ...rows } };
    // Two passes are queued on the CPU too, as on a GPU.
    const engine = new BatchingEngine(runner, 2);
    onTestFinished(() => engine.dispose());
    return Object.assign(engine, { runner });
  }

  test(
    "each token is the likeliest that the grammar allows, and a neighbour without one is untouched",
    async () => {
      const engine = await open();
      const grammars = [2, 3, 7].map(scatteredGrammar);
      const [free, ...bound] = await Promise.all([undefined, ...grammars].map((grammar) => run(engine, { grammar })));
      expect(free.tokens).toEqual(COUNT.greedy.slice(0, 16));
      for (const [n, { tokens }] of bound.entries()) {
        expect(tokens).not.toEqual(free.tokens);
        await expectGreedy(engine, COUNT.ids, tokens, (logit, id, reply) =>
          grammars[n].allows(reply, id) ? logit : -Infinity,
        );
      }
    },
    SLOW,
  );

  test(
    "drafts that obey the grammar are kept",
    async () => {
      const engine = await open();
      // It allows the model's own token and one other, so a mask that is off by one place forbids the right token.
      const grammar = grammarOf((reply, token) => token === COUNT.greedy[reply.length] || token === 400);
      const free = await run(engine, { maxTokens: 40 });
      const bound = await run(engine, { maxTokens: 40, grammar });
      expect(bound.passes.map(({ tokens }) => tokens)).toEqual(free.passes.map(({ tokens }) => tokens));
      expect(bound.passes.length).toBeLessThan(20);
    },
    SLOW,
  );

  test(
    "a seed gives the same reply with drafts and without",
    async () => {
      const grammar = scatteredGrammar(5);
      const jobs = Array.from({ length: 8 }, (_, seed) => ({
        grammar,
        maxTokens: 10,
        minTokens: 6,
        logitBias: new Map([[COUNT.greedy[1], -3]]),
        sampling: { ...GREEDY, temperature: 2, topK: seed % 2 ? 5 : 0, presencePenalty: 0.5, seed },
      }));
      const draw = async (drafts) => {
        const engine = await open({ drafts });
        return (await Promise.all(jobs.map((job) => run(engine, job)))).map(({ tokens }) => tokens);
      };
      const want = await draw(0);
      const got = await draw(3);
      for (const reply of got) expect(reply.every((token, t) => grammar.allows(reply.slice(0, t), token))).toBe(true);
      expect(new Set(got.map(String)).size).toBeGreaterThan(3);
      // Rounding may decide a close draw.
      expect(got.filter((reply, n) => `${reply}` === `${want[n]}`).length).toBeGreaterThanOrEqual(7);
    },
    SLOW,
  );

  test("a step's forward pass is queued before the pass ahead of it is read, and its masks after", async () => {
    const engine = await open({ drafts: 0 });
    const events = [];
    const openStep = engine.runner.open.bind(engine.runner);
    engine.runner.open = (pass) => {
      const { drafts, finish } = openStep(pass);
      events.push("forward");
      return { drafts, finish: (masks) => events.push("masks") && finish(masks) };
    };
    await run(engine, { maxTokens: 3 });
    expect(events, "a job without a grammar takes whole steps").toEqual([]);
    await run(engine, { maxTokens: 3, grammar: grammarOf((_, token) => token === 9) }, () => events.push("token"));
    expect(events.join(" ")).toBe("forward masks token forward masks forward token masks token");
  });

  test.each([0, 1, 5])("a grammar that throws after %i tokens fails its job, and no other", async (length) => {
    const engine = await open();
    const grammar = grammarOf((reply) => reply.length < length || expect.fail("too much work"));
    const [, other] = await Promise.all([
      expect(run(engine, { grammar })).rejects.toThrow("too much work"),
      run(engine, { grammar: grammarOf(() => true) }),
    ]);
    expect(other.tokens).toEqual(COUNT.greedy.slice(0, 16));
    expect(engine.load).toMatchObject({ running: 0, pages: 0 });
  });

  test("a token that the grammar forbids is never handed over", async () => {
    const engine = await open();
    const take = vi.fn();
    await expectFailure(run(engine, { grammar: grammarOf(() => false) }, take), "ERR_ARGUMENT", "the grammar allows");
    expect(take).not.toHaveBeenCalled();
  });

  test("an abort or a disposal between the halves of a step leaks nothing", async () => {
    const before = device.memory().liveBytes;
    const engine = await open();
    const grammar = grammarOf(() => true);
    const stopping = new AbortController();
    const aborted = run(engine, { grammar, signal: stopping.signal }, () => stopping.abort(new Error("left")));
    await expect(aborted).rejects.toThrow("left");
    expect((await run(engine, { grammar })).tokens).toEqual(COUNT.greedy.slice(0, 16));
    await expectFailure(
      run(engine, { grammar }, () => engine.dispose()),
      "ERR_DISPOSED",
      "the model is disposed",
    );
    await device.synchronize();
    await vi.waitFor(() => expect(device.memory().liveBytes).toBeLessThanOrEqual(before));
  });

  test.each([0, 3])(
    "no end token comes before minTokens, and one may come just then (%i drafts)",
    async (drafts) => {
      const engine = await open({ drafts });
      const { ids: prompt, greedy } = REPEAT;
      // More end tokens than the device knows of.
      const endTokens = new Set([20, 21, 22, 23, 24, 25, 26, 27, ...END_TOKENS]);
      const [same, longer] = await Promise.all(
        [greedy.length - 1, greedy.length].map((minTokens) =>
          run(engine, { prompt, endTokens, minTokens, maxTokens: greedy.length + 2 }),
        ),
      );
      expect(same.tokens).toEqual(greedy);
      expect(longer.tokens.length).toBeGreaterThan(greedy.length);
      await expectGreedy(engine, prompt, longer.tokens, (logit, id, reply) =>
        endTokens.has(id) && reply.length < greedy.length ? -Infinity : logit,
      );
    },
    SLOW,
  );

  test(
    "a logit bias steers its job and its drafts, and is forgotten with the job",
    async () => {
      const engine = await open({ maxRequests: 1, prefixCache: false });
      const forced = await run(engine, { logitBias: new Map([[300, 100]]), maxTokens: 13, logprobs: 0 });
      expect(forced.passes.map(({ tokens }) => tokens.length)).toEqual([1, 4, 4, 4]);
      expect(forced.tokens).toEqual(Array(13).fill(300));
      expect(forced.passes[0].logprobs[0].logprob, "log probabilities are the model's own").toBeLessThan(-3);
      const logitBias = new Map([
        [COUNT.greedy[2], -100],
        [17, 2.5],
      ]);
      const { tokens } = await run(engine, { logitBias });
      await expectGreedy(engine, COUNT.ids, tokens, (logit, id) => logit + (logitBias.get(id) ?? 0));
      expect((await run(engine, {})).tokens).toEqual(COUNT.greedy.slice(0, 16));
    },
    SLOW,
  );

  test(
    "a prompt's log probabilities are those of its logits, of which few exist at once",
    async () => {
      const engine = await open({}, { shared: 30, alone: 30, scored: 7 });
      const prompt = [...COUNT.ids, ...COUNT.greedy.slice(0, 55)];
      await run(engine, { prompt, maxTokens: 1 });
      const rows = await rowsOf(engine, prompt);
      using log = new CallLog();
      const [replied, scored, lone] = await Promise.all([
        run(engine, { prompt, promptLogprobs: 2, maxTokens: 3 }),
        run(engine, { prompt, promptLogprobs: 0, maxTokens: 0 }),
        run(engine, { prompt: [9], promptLogprobs: 1, maxTokens: 0 }),
      ]);
      const scorings = log.calls.filter(({ op }) => op.name === "logProbabilities");
      expect(Math.max(...scorings.map(({ call }) => call.inputs.logits.shape[0]))).toBe(7);
      expect(replied.tokens).toEqual(COUNT.greedy.slice(55, 58));
      expect(replied.passes.slice(1).map((it) => it.promptLogprobs)).not.toContainEqual(expect.anything());
      expect(lone.passes).toMatchObject([{ tokens: [], promptLogprobs: [] }]);
      expect(scored.passes).toMatchObject([{ tokens: [], cachedTokens: 0 }]);
      for (const [{ passes }, count] of [
        [replied, 2],
        [scored, 0],
      ]) {
        const { promptLogprobs } = passes[0];
        expect(promptLogprobs.map(({ id }) => id)).toEqual(prompt.slice(1));
        for (const [at, { id, logprob, top }] of promptLogprobs.entries()) {
          const row = rows[at];
          const offset = Math.log(row.reduce((sum, logit) => sum + Math.exp(logit), 0));
          expect(top).toHaveLength(count);
          for (const it of [{ id, logprob }, ...top])
            expect(Math.abs(it.logprob - (row[it.id] - offset))).toBeLessThan(0.3);
          if (count > 0) expect(Math.max(...row) - row[top[0].id]).toBeLessThan(0.3);
        }
      }
    },
    SLOW,
  );
});
