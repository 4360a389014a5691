// Grammars on a published tokenizer's vocabulary, against an independent validator, under random schemas.
// Usage: checkRealGrammar.ts [--schemas COUNT] [MODEL]
import { parseArgs } from "node:util";
import { GrammarCompiler } from "../packages/grammar/dist/index.js";
import { checkRandomSchemas } from "../packages/grammar/testing/checkRandomSchemas.ts";
import { Speaker } from "../packages/grammar/testing/Speaker.ts";
import { publishedVocabulary } from "./publishedVocabulary.ts";

const {
  values: { schemas },
  positionals: [name = "HuggingFaceTB/SmolLM2-135M-Instruct"],
} = parseArgs({ allowPositionals: true, options: { schemas: { type: "string", default: "200" } } });

/** The share of steps at which every token of the vocabulary is tried. */
const MASK_SHARE = 0.005;

const vocabulary = await publishedVocabulary(name);
using compiler = new GrammarCompiler(vocabulary);
const seeds = new Array(Number(schemas)).keys();
const counts = await checkRandomSchemas(compiler, new Speaker(vocabulary), seeds, MASK_SHARE);
console.log(`${name}, ${vocabulary.tokens.length} tokens, ${schemas} schemas:`, counts);
