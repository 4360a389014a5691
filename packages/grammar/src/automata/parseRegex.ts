import { type AST, RegExpParser, RegExpSyntaxError } from "@eslint-community/regexpp";
import { type Budget, refusal } from "../limits.ts";
import { remember } from "../remember.ts";
import { type CharSet, CODE_POINTS, complement, matchedBy, union } from "./CharSet.ts";

/** A node of a nondeterministic automaton. Reaching `match` is success, whatever text follows. */
export type NfaNode =
  | { readonly kind: "match" }
  | { readonly kind: "character"; readonly set: CharSet; readonly next: NfaNode }
  | { readonly kind: "split"; readonly options: NfaNode[] }
  | { readonly kind: "start" | "end"; readonly next: NfaNode }
  | { readonly kind: "boundary"; readonly negate: boolean; readonly next: NfaNode }
  | { readonly kind: "lookahead"; readonly negate: boolean; readonly body: NfaNode; readonly next: NfaNode };

export interface Nfa {
  readonly start: NfaNode;
  /** Every set that it tests a character against. */
  readonly sets: readonly CharSet[];
  readonly hasBoundaries: boolean;
}

export const MATCH: NfaNode = { kind: "match" };
export const WORD: CharSet = [48, 58, 65, 91, 95, 96, 97, 123];
const ANY: CharSet = [0, CODE_POINTS];
const DIGIT: CharSet = [48, 58];
const DOT = complement([10, 11, 13, 14, 0x2028, 0x202a]);
/** `\s` and Unicode's properties, of which there are only so many. */
const scanned = new Map<string, CharSet>();
const SCAN_STEPS = 200_000;
const COUNTED = /^\^(\.|\\[dsw]|\\p\{[\w=]+\}|\[(?:[^\\\]]|\\.)*\])\{(\d{1,9})(?:(,)(\d{0,9}))?\}\$$/i;
/** What the older mode of regular expressions would read as other characters. */
const NEEDS_UNICODE = /\\[pPu]\{|[\u{10000}-\u{10ffff}]/u;
/** Other dialects' `[[:alpha:]]`, which JavaScript reads as some letters and a bracket. */
const POSIX_CLASS = /\[:\^?[a-z]{4,6}:\]$/;

type OneCharacter = AST.Character | AST.CharacterSet | AST.CharacterClass | AST.CharacterClassElement;

function parse(source: string, unicode = true): AST.Pattern {
  try {
    return new RegExpParser({ ecmaVersion: 2024 }).parsePattern(source, 0, source.length, { unicode });
  } catch (error) {
    if (!(error instanceof RegExpSyntaxError)) throw error;
    // JSON Schema asks for Unicode mode, but people also write `\_` or `[\w-.]`, which only the older mode takes.
    if (unicode && !NEEDS_UNICODE.test(source)) return parse(source, false);
    // Python names a group so.
    if (source.includes("(?P<")) return parse(source.replaceAll("(?P<", "(?<"));
    throw refusal(`it is no JavaScript regular expression: ${error.message.split(": ").at(-1)}`);
  }
}

function setOf(node: OneCharacter, budget: Budget): CharSet {
  switch (node.type) {
    case "Character":
      // The older mode reads another dialect's `\A` or `\Z` as a letter.
      if (/^\\[a-z]$/i.test(node.raw) && node.raw.charCodeAt(1) === node.value) break;
      return [node.value, node.value + 1];
    case "CharacterClassRange":
      return [node.min.value, node.max.value + 1];
    case "CharacterClass": {
      const posix = POSIX_CLASS.exec(node.raw.slice(1).slice(-11));
      if (posix) throw refusal(`${posix[0]} is not supported`);
      const sets = node.elements.map((it) => setOf(it, budget));
      budget.spend(2 * sets.flat().length);
      return node.negate ? complement(union(sets)) : union(sets);
    }
    case "CharacterSet": {
      if (node.kind === "any") return DOT;
      if (node.kind === "digit") return node.negate ? complement(DIGIT) : DIGIT;
      if (node.kind === "word") return node.negate ? complement(WORD) : WORD;
      return remember(scanned, node.raw, () => {
        budget.spend(SCAN_STEPS);
        return matchedBy(node.raw);
      });
    }
  }
  throw refusal(`${node.raw} is not supported`);
}

/**
 * Takes the count out of a pattern such as `^[a-z]{1,500}$`. As a bound on the length it needs one state and one mask,
 * and not 500 of each.
 */
export function splitCount(source: string): { pattern: string; minLength: number; maxLength: number } {
  const [, character, least, comma, most] = COUNTED.exec(source) ?? [];
  const maxLength = comma ? Number(most || Infinity) : Number(least);
  if (!character || Number(least) > maxLength) return { pattern: source, minLength: 0, maxLength: Infinity };
  return { pattern: `^${character}*$`, minLength: Number(least), maxLength };
}

/** The automaton that finds a match anywhere in a string, as `RegExp.test` does. */
export function parseRegex(source: string, budget: Budget): Nfa {
  const sets = new Map<OneCharacter, CharSet>();
  let hasBoundaries = false;

  function either(alternatives: readonly AST.Alternative[], next: NfaNode): NfaNode {
    const options = alternatives.map((it) => it.elements.reduceRight((rest, element) => one(element, rest), next));
    return options.length === 1 ? options[0] : { kind: "split", options };
  }

  function repeat({ element, min, max }: AST.Quantifier, next: NfaNode): NfaNode {
    let rest = next;
    if (max === Infinity) {
      const options = [next];
      rest = { kind: "split", options };
      options.push(one(element, rest));
    } else {
      for (let count = min; count < max; count++) rest = { kind: "split", options: [next, one(element, rest)] };
    }
    for (let count = 0; count < min; count++) rest = one(element, rest);
    return rest;
  }

  function assertion(node: AST.Assertion, next: NfaNode): NfaNode {
    switch (node.kind) {
      case "lookbehind":
        throw refusal("lookbehind is not supported");
      case "lookahead":
        return { kind: "lookahead", negate: node.negate, body: either(node.alternatives, MATCH), next };
      case "word":
        hasBoundaries = true;
        return { kind: "boundary", negate: node.negate, next };
      default:
        return { kind: node.kind, next };
    }
  }

  function one(node: AST.Element, next: NfaNode): NfaNode {
    budget.spend(20);
    switch (node.type) {
      case "Backreference":
        throw refusal("backreferences are not supported");
      case "Group":
      case "CapturingGroup":
        return either(node.alternatives, next);
      case "Quantifier":
        return repeat(node, next);
      case "Assertion":
        return assertion(node, next);
      default:
        return { kind: "character", set: remember(sets, node, () => setOf(node, budget)), next };
    }
  }

  budget.spend(5 * source.length);
  const options = [either(parse(source).alternatives, MATCH)];
  const start: NfaNode = { kind: "split", options };
  options.push({ kind: "character", set: ANY, next: start });
  return { start, sets: [...sets.values(), ...(hasBoundaries ? [WORD] : [])], hasBoundaries };
}
