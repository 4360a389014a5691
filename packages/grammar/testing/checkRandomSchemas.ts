import assert from "node:assert/strict";
import { Ajv2020 } from "ajv/dist/2020.js";
import formats from "ajv-formats";
import type { GrammarCompiler } from "../dist/index.js";
import { Random } from "./Random.ts";
import { randomSchema } from "./randomSchema.ts";
import type { Speaker } from "./Speaker.ts";

const SAMPLES = 12;
const WALKS = 4;

const ajv = new Ajv2020({ strict: false, validateSchema: false, code: { optimize: false } });
formats.default(ajv);

/** An independent judge of a schema. */
export function validatorOf(schema: object): (value: unknown) => boolean {
  const validate = ajv.compile(schema);
  return (value) => validate(value);
}

export function parseUtf8(bytes: Uint8Array): unknown {
  return JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
}

export interface Counts {
  /** Schemas that were refused because nothing obeys them. */
  empty: number;
  walks: number;
  valid: number;
  invalid: number;
  wholeMasks: number;
}

/**
 * For a schema from each seed: random walks over its masks end in valid documents, and sample documents are accepted
 * exactly if they are valid. At about `maskShare` of the steps, every bit of the mask is checked too.
 */
export async function checkRandomSchemas(
  compiler: GrammarCompiler,
  speaker: Speaker,
  seeds: Iterable<number>,
  maskShare: number,
): Promise<Counts> {
  const counts = { empty: 0, walks: 0, valid: 0, invalid: 0, wholeMasks: 0 };
  for (const seed of seeds) {
    const random = new Random(seed);
    const { schema, sample } = randomSchema(random);
    const isValid = validatorOf(schema);
    const about = (text: unknown): string => `seed ${seed}: ${text} under ${JSON.stringify(schema)}`;
    const grammar = await compiler
      .compile({ schema })
      .catch((error) => assert.match(error.message, /no value can be/, about(error)));
    for (const value of Array.from({ length: SAMPLES }, sample)) {
      const text = JSON.stringify(value, null, random.pick([0, 2, "\t"]));
      assert.equal(grammar ? speaker.canSay(grammar, text, random) : false, isValid(value), about(text));
      counts[isValid(value) ? "valid" : "invalid"]++;
    }
    if (!grammar) counts.empty++;
    for (let walk = 0; grammar && walk < WALKS; walk++, counts.walks++) {
      const reply = speaker.babble(grammar, random, (matcher) => {
        if (!random.chance(maskShare)) return;
        speaker.checkMask(matcher);
        counts.wholeMasks++;
      });
      assert.ok(isValid(parseUtf8(reply)), about(reply));
    }
  }
  return counts;
}
