// The choice of a step's depth, and drafts from repeats, on the host alone.
import fc from "fast-check";
import { expect, test } from "vitest";
import { DepthChooser } from "../dist/engine/DepthChooser.js";
import { Repeats } from "../dist/engine/Repeats.js";
import { STEP_COSTS } from "../dist/engine/StepTimes.js";
import { depthsAt, sampledRowsUpTo } from "../dist/engine/stepShapes.js";

const LIMITS = { requests: 64, drafts: 7, hasDraftHead: true, choosesDepth: true };

/** A step's milliseconds on cards that the chooser's first guess fits, underrates and overrates. */
const CARDS = {
  "as guessed": (size, depth) => 11 + 0.44 * depth + 0.055 * size * (depth + 1),
  "with dear drafts": (size, depth) => 2 + 0.4 * depth + 0.04 * size * (depth + 1),
  "with cheap rows": (size, depth) => 30 + 0.5 * depth + 0.02 * size * (depth + 1),
};

/**
 * Serves `size` sequences as the engine does: drafts are made a step before they are verified, and read a step after.
 */
function serving(size: number, millisecondsOf: (size: number, depth: number) => number) {
  const chooser = new DepthChooser(LIMITS, STEP_COSTS.cuda);
  const underWay: Parameters<DepthChooser["learn"]>[] = [];
  /** By depth. A step is timed once its graph is captured. */
  const uses = Array(8).fill(0).with(3, 2).with(7, 2);
  let seed = 1;
  let drafted = 0;
  function random(): number {
    seed = (seed * 48271) % 2147483647;
    return seed / 2147483647;
  }
  /** Tokens a millisecond, over steps in which a draft is right with the probability `share`. */
  return (steps: number, share: number): number => {
    let tokens = 0;
    let milliseconds = 0;
    for (let step = 0; step < steps; step++) {
      const depth = chooser.choose(size, size);
      const offered = Math.min(drafted, depth);
      const outcomes = Array.from({ length: size }, () => ({
        offered,
        accepted: Math.min(Math.floor(Math.log(random()) / Math.log(share)), offered),
      }));
      drafted = depth;
      tokens += outcomes.reduce((sum, it) => sum + it.accepted + 1, 0);
      milliseconds += millisecondsOf(size, depth);
      const timed = uses[depth]++ < 2 ? undefined : millisecondsOf(size, depth) * (0.98 + 0.04 * random());
      underWay.push([size, depth, outcomes, timed]);
      if (underWay.length > 1) chooser.learn(...underWay.shift());
    }
    return tokens / milliseconds;
  };
}

function rateAt(size: number, depth: number, share: number, millisecondsOf): number {
  return (size * (1 - share ** (depth + 1))) / (1 - share) / millisecondsOf(size, depth);
}

const cases = Object.keys(CARDS).flatMap((card) => [1, 16, 64].map((size) => [card, size] as const));

test.each(cases)("on a card %s, %i requests whose drafts are bad lose at most 3% to having none", (card, size) => {
  for (const share of [0, 0.05, 0.2]) {
    const rate = serving(size, CARDS[card])(3000, share);
    expect(rate / rateAt(size, 0, share, CARDS[card]), `a share of ${share}`).toBeGreaterThan(0.97);
  }
});

test.each(cases)("on a card %s, %i requests come within 6% of the best fixed depth", (card, size) => {
  for (const share of [0.5, 0.7, 0.86, 0.97]) {
    const best = Math.max(...depthsAt(size, LIMITS).map((depth) => rateAt(size, depth, share, CARDS[card])));
    expect(serving(size, CARDS[card])(3000, share) / best, `a share of ${share}`).toBeGreaterThan(0.94);
  }
});

test.each([1, 64])("%i requests take up drafts again once their text allows it", (size) => {
  const card = CARDS["as guessed"];
  const serve = serving(size, card);
  serve(1000, 0);
  serve(150, 0.86);
  expect(serve(200, 0.86)).toBeGreaterThan(0.9 * rateAt(size, 3, 0.86, card));
});

test("no depth is chosen whose rows the machine has no room for, whatever the largest batch", () => {
  for (const requests of [1, 2, 5, 64, 100, 256]) {
    const limits = { ...LIMITS, requests };
    const chooser = new DepthChooser(limits, { ...STEP_COSTS.cuda, row: 0 });
    for (let count = 1; count <= requests; count++) {
      const depth = chooser.choose(count, count);
      expect(depth).toBeGreaterThanOrEqual(3);
      expect(count * depth + requests).toBeLessThanOrEqual(sampledRowsUpTo(limits));
    }
  }
});

test("a number of drafts fixes the depth, and a pass without drafts verifies none", () => {
  const chooser = new DepthChooser({ ...LIMITS, drafts: 4, choosesDepth: false }, STEP_COSTS.cuda);
  for (let i = 0; i < 100; i++) chooser.learn(2, 4, [{ offered: 4, accepted: 0 }], 10);
  expect([chooser.choose(64, 64), chooser.choose(2, 1), chooser.choose(2, 0)]).toEqual([4, 4, 0]);
});

test.each([
  ["no repeat", [1, 2, 3, 4, 2, 3], []],
  ["a repeat", [1, 2, 3, 4, 5, 6, 7, 1, 2, 3], [4, 5, 6, 7]],
  ["a cycle shorter than the drafts", [1, 2, 1, 2, 1], [2, 1, 2, 1]],
  ["the latest of two places", [1, 2, 3, 4, 1, 2, 3, 5, 6, 1, 2, 3], [5, 6, 1, 2]],
  ["a long repeat, past a later short one", [8, 9, 1, 2, 3, 4, 1, 2, 3, 5, 8, 9, 1, 2, 3], [4, 1, 2, 3]],
])("drafts from %s", (_, tokens, drafts) => {
  expect(new Repeats(tokens).drafts(4)).toEqual(drafts);
});

test("every draft of a quotation is right, though the tokens of earlier passes are not yet known", () => {
  const depths = fc.array(fc.integer({ min: 0, max: 7 }), { minLength: 5, maxLength: 20 });
  fc.assert(
    fc.property(fc.integer({ min: 0, max: 2 }), depths, (ahead, depths) => {
      const quoted = Array.from({ length: 200 }, (_, i) => 1000 + i);
      const tokens = [...quoted, 7, ...quoted.slice(0, 3)];
      const repeats = new Repeats(tokens);
      const underWay: number[][] = [];
      let written = 3;
      for (const depth of depths) {
        underWay.push(repeats.drafts(depth, underWay));
        if (underWay.length <= ahead) continue;
        const drafts = underWay.shift();
        expect(drafts).toEqual(quoted.slice(written, written + drafts.length));
        tokens.push(...quoted.slice(written, written + drafts.length + 1));
        written += drafts.length + 1;
      }
    }),
    { seed: 1 },
  );
});
