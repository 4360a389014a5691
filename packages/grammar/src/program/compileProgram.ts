import { WarpfuseError } from "@warpfuse/core";
import { attempt, isRecord, show } from "@warpfuse/core/kit";
import { escapeRegex, type Language, Languages } from "../automata/Languages.ts";
import type { Constraint, ConstraintTool, JsonSchema } from "../Constraint.ts";
import { type Budget, refusal } from "../limits.ts";
import { SchemaGraph } from "../schema/SchemaGraph.ts";
import { spellablePattern } from "../vocabulary/spellable.ts";
import { type Address, Assembler } from "./Assembler.ts";
import { JsonSyntax, writeSpaceRule } from "./JsonSyntax.ts";
import { CLOSERS, type Program } from "./Program.ts";
import { expectXmlName, type Writers, writeXmlArguments } from "./writeXmlArguments.ts";

const THINK = "<think>";
const END_THINK = "</think>";
const CALL = "<tool_call>";
const END_CALL = "</tool_call>";
const NO_ARGUMENTS = { type: "object", properties: {} };

/** Any arguments, with the names that a schema lists. */
function loosened(parameters: JsonSchema): JsonSchema {
  const names = isRecord(parameters) && isRecord(parameters.properties) ? Object.keys(parameters.properties) : [];
  return { type: "object", properties: Object.fromEntries(names.map((it) => [it, true])), additionalProperties: true };
}

/** Writes the program of a whole reply: reasoning, then an answer or calls. */
class ReplyWriter {
  readonly #constraint: Constraint;
  readonly #missingBytes: readonly number[];
  readonly #budget: Budget;
  readonly #code: Assembler;
  readonly #languages: Languages;
  readonly #spaceRule: Address;

  constructor(constraint: Constraint, missingBytes: readonly number[], budget: Budget) {
    this.#constraint = constraint;
    this.#missingBytes = missingBytes;
    this.#budget = budget;
    this.#code = new Assembler(missingBytes, budget);
    this.#languages = new Languages(budget);
    this.#spaceRule = writeSpaceRule(this.#code);
  }

  write(): Program {
    const code = this.#code;
    const { reasoning = "none" } = this.#constraint;
    const body = this.#body();
    if (reasoning === "none") return code.finish(body);
    const thought = this.#freeUpTo(END_THINK, this.#lineBreaks(body), { mayEnd: false });
    return code.finish(reasoning === "open" ? thought : code.fork([body, code.literal(THINK, thought)]));
  }

  #body(): Address {
    const code = this.#code;
    const { schema, tools = [], toolChoice = "auto", callFormat, parallelCalls = true } = this.#constraint;
    const answer =
      schema === undefined || toolChoice !== "auto" ? undefined : attempt("schema", () => this.#answer(schema));
    const offered = tools.filter((it) => typeof toolChoice === "string" || it.name === toolChoice.name);
    if (offered.length === 0) return answer as Address;
    const isFree = toolChoice === "auto" && answer === undefined;
    if (callFormat === "bare") return code.fork([this.#calls(offered, code.end), isFree ? this.#freeAnswer() : answer]);

    const afterCall = code.label();
    const opened = code.literal("\n", this.#calls(offered, code.literal(`\n${END_CALL}`, afterCall)));
    const call = code.literal(CALL, opened);
    code.bind(afterCall, code.fork([code.end, parallelCalls ? this.#lineBreaks(call) : undefined]));
    return isFree ? this.#freeAnswer(opened) : code.fork([call, answer]);
  }

  #answer(schema: JsonSchema): Address {
    const { graph, json } = this.#writers(schema, this.#constraint.tools?.length ? [CALL] : []);
    return json.value(graph.shapesOf(graph.root), this.#code.end);
  }

  /** Free text that cannot be taken for reasoning, or for a strict tool's call that lacks its tags. */
  #freeAnswer(opened?: Address): Address {
    const { tools = [], reasoning } = this.#constraint;
    const name = `(?:${tools.flatMap((it) => (it.strict ? escapeRegex(it.name) : [])).join("|") || "[]"})`;
    const mistaken = [`<function=${name}>`, `["']name["']\\s*:\\s*["']${name}["']`];
    if (reasoning === "optional") mistaken.push(`^\\s*${THINK}`);
    return this.#freeUpTo(CALL, opened, { mayEnd: true, except: this.#languages.matching(mistaken.join("|")) });
  }

  /** Free text up to the first `tag`, after which it goes on at `next`. With no `next`, the tag cannot come. */
  #freeUpTo(tag: string, next: Address | undefined, options: { mayEnd: boolean; except?: Language }): Address {
    const languages = this.#languages;
    // The tag's last character is the lexeme's closer.
    const ending = languages.matching(next === undefined ? "" : `${escapeRegex(tag.slice(0, -1))}$`);
    const text = languages.without(ending, languages.matching(escapeRegex(tag)));
    const rule = this.#code.text("", {
      language: options.except ? languages.without(text, options.except) : text,
      minLength: 0,
      maxLength: Infinity,
      encoding: "free",
      closer: next === undefined ? undefined : CLOSERS.angle,
      mayEnd: options.mayEnd,
    });
    return this.#code.call(rule, next ?? this.#code.end);
  }

  #lineBreaks(next: Address): Address {
    return this.#code.literals(["", "\n", "\n\n"], next);
  }

  #calls(tools: readonly ConstraintTool[], next: Address): Address {
    return this.#code.fork(tools.map((it) => attempt(`tool ${show(it.name)}`, () => this.#call(it, next))));
  }

  #call({ name, parameters = NO_ARGUMENTS, strict }: ConstraintTool, next: Address): Address {
    try {
      return this.#callWith(name, parameters, next);
    } catch (error) {
      if (strict || !(error instanceof WarpfuseError)) throw error;
      return this.#callWith(name, loosened(parameters), next);
    }
  }

  #callWith(name: string, parameters: JsonSchema, next: Address): Address {
    const code = this.#code;
    const { callFormat = "hermes" } = this.#constraint;
    const writers = this.#writers(parameters, callFormat === "xml" ? ["<parameter=", "</parameter>"] : []);
    const { graph, json } = writers;
    const shapes = graph.shapesOf(graph.root).filter((it) => it.kind === "object");
    if (shapes.length === 0) throw refusal("its parameters must be an object");
    if (callFormat === "xml") {
      return code.literal(`<function=${expectXmlName(name)}>\n`, writeXmlArguments(shapes, next, writers));
    }
    const member = (key: string, value: Address): Address => json.gap(code.literal(`"${key}"`, json.colon(value)));
    const values = json.value(shapes, json.gap(code.literal("}", next)));
    const rest = code.literal(",", member(callFormat === "bare" ? "parameters" : "arguments", values));
    return code.literal("{", member("name", code.literal(JSON.stringify(name), rest)));
  }

  /** No string will hold one of `tags`, which would be read as markup. */
  #writers(schema: JsonSchema, tags: readonly string[]): Writers {
    const languages = this.#languages;
    let anyString = languages.matching(spellablePattern(this.#missingBytes));
    if (tags.length > 0) anyString = languages.without(anyString, languages.matching(tags.map(escapeRegex).join("|")));
    const graph = new SchemaGraph(schema, anyString, languages, this.#budget);
    return { code: this.#code, languages, graph, json: new JsonSyntax(this.#code, graph, this.#spaceRule) };
  }
}

/** `missingBytes` are those that the vocabulary has no token for. */
export function compileProgram(constraint: Constraint, missingBytes: readonly number[], budget: Budget): Program {
  return new ReplyWriter(constraint, missingBytes, budget).write();
}
