import { fileURLToPath } from "node:url";
import { expectFailure } from "@warpfuse/testing";
import { afterAll, expect, test } from "vitest";
import { loadModel } from "../dist/index.js";

const model = await loadModel(fileURLToPath(new URL("fixtures/qwen-chat", import.meta.url)), { device: "cpu" });
afterAll(() => model.dispose());

const requestOf = (length, token) => ({ ids: Array(length).fill(token), maxTokens: 2 });

test("a long prompt reports each chunk, and starts from what the cache has", async () => {
  const reported = async () => {
    const states = [];
    await model.generate({ ...requestOf(600, 40), onPromptProgress: (it) => states.push(it) });
    return states;
  };
  expect(await reported()).toEqual([256, 512, 600].map((done) => ({ done, total: 600 })));
  expect(await reported()).toEqual([{ done: 600, total: 600 }]);
});

test.each([20, 600])(
  "a callback that throws in a prompt of %i tokens fails its request, and no other",
  async (length) => {
    let calls = 0;
    const onPromptProgress = () => {
      throw new Error(`call ${++calls}`);
    };
    const other = model.generate(requestOf(5, 42));
    await expect(model.generate({ ...requestOf(length, 41), onPromptProgress })).rejects.toThrow("call 1");
    expect((await other).usage.completionTokens).toBeGreaterThan(0);
    expect([calls, model.load.running]).toEqual([1, 0]);
  },
);

test("onPromptProgress must be a function", async () => {
  await expectFailure(
    model.generate({ ids: [1], onPromptProgress: true }),
    "ERR_ARGUMENT",
    /onPromptProgress.*function/,
  );
});
