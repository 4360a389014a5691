import { show } from "@warpfuse/core/kit";
import type { Languages, Strings } from "../automata/Languages.ts";
import { refusal } from "../limits.ts";
import { remember } from "../remember.ts";
import { type JsonType, typeOf } from "../schema/Schema.ts";
import type { SchemaGraph } from "../schema/SchemaGraph.ts";
import type { ObjectShape, Shape, Slot } from "../schema/Shape.ts";
import type { Address, Assembler } from "./Assembler.ts";
import type { JsonSyntax } from "./JsonSyntax.ts";
import { CLOSERS } from "./Program.ts";
import { type MemberSyntax, writeMembers } from "./writeMembers.ts";

export interface Writers {
  readonly code: Assembler;
  readonly languages: Languages;
  readonly graph: SchemaGraph;
  readonly json: JsonSyntax;
}

/** What can stand in `<function=NAME>` or `<parameter=NAME>`. */
const NAME = "^[^<>\\n]+$";
const MOST_NAME_CHARACTERS = 256;

const inAnyCase = (word: string): string => word.replace(/[a-z]/g, (it) => `[${it}${it.toUpperCase()}]`);

/** A string has no quotes here, so one that looks like another of its parameter's types would be read as that. */
const LOOKALIKES: Readonly<Partial<Record<JsonType, string>>> = {
  null: inAnyCase("null|none"),
  boolean: inAnyCase("true|false"),
  number: "-?(?:0|[1-9]\\d*)(?:\\.\\d+)?(?:[eE][+-]?\\d+)?",
  array: "\\[[^]*\\]",
  object: "\\{[^]*\\}",
};

/** Templates print earlier calls with Python's words, so models write them too. */
const PYTHON_WORDS: ReadonlyMap<unknown, string> = new Map([
  [true, "True"],
  [false, "False"],
  [null, "None"],
]);

export function expectXmlName(name: string): string {
  if (new RegExp(NAME).test(name) && name.length <= MOST_NAME_CHARACTERS) return name;
  throw refusal(`the name ${show(name)} does not fit into this model's markup`);
}

/** Every type that these slots' schemas mention, in any branch. */
function declaredTypes(slots: readonly Slot[]): JsonType[] {
  const schemas = new Set(slots.flatMap((it) => it.schemas));
  for (const { all, choices } of schemas)
    for (const it of [...all, ...choices.flatMap((choice) => choice.options)]) schemas.add(it);
  const types = [...schemas].flatMap(({ own, hints }) => [
    ...(own.types ?? hints),
    ...[...(own.values ?? [])].map(typeOf),
  ]);
  return [...new Set(types)].sort();
}

function rawText(
  code: Assembler,
  opener: string,
  { language, minLength, maxLength }: Strings,
  closer: number,
): Address {
  return code.text(opener, { language, minLength, maxLength, encoding: "utf8", closer, mayEnd: false });
}

/** Reads from after `<parameter=KEY>` to after the line of its `</parameter>`. */
function writeValue(slot: Slot, types: readonly JsonType[], next: Address, writers: Writers): Address {
  const { code, languages, graph, json } = writers;
  const endTag = code.literal("</parameter>\n", next);
  const lineEnd = code.literal("\n", endTag);
  const lookalikes = types.flatMap((it) => LOOKALIKES[it] ?? []).join("|");
  const texts: Strings[] = [];
  const words: string[] = [];
  const others: Shape[] = [];
  for (const shape of graph.shapesOf(slot)) {
    if (shape.kind === "string") {
      let { language } = shape;
      if (lookalikes) language = languages.without(language, languages.matching(`^\\s*(?:${lookalikes})\\s*$`));
      const strings = languages.strings(language, shape.minLength, shape.maxLength);
      if (strings) texts.push(strings);
    } else if (shape.kind === "literal")
      words.push(String(shape.value), PYTHON_WORDS.get(shape.value) ?? String(shape.value));
    else others.push(shape);
  }
  if (texts.length + words.length + others.length === 0) {
    throw refusal(`in this model's markup, each string at ${slot.schemas[0].path} would be read as another type`);
  }
  return code.fork([
    ...texts.map((it) => code.call(rawText(code, "\n", it, CLOSERS.lineBreak), endTag)),
    code.literal("\n", code.fork([code.literals(words, lineEnd), json.value(others, lineEnd)])),
  ]);
}

/** Reads the `<parameter=...>` elements of a call in any of these shapes, and the `</function>` after them. */
export function writeXmlArguments(shapes: readonly ObjectShape[], next: Address, writers: Writers): Address {
  const { code, languages, graph } = writers;
  const slotsByName = new Map<string | undefined, Slot[]>([
    [undefined, shapes.flatMap((it) => it.extras().map(({ value }) => value))],
  ]);
  for (const { name, value } of shapes.flatMap((it) => it.properties))
    remember(slotsByName, name, () => []).push(value);
  const types = new Map([...slotsByName].map(([name, slots]) => [name, declaredTypes(slots)]));
  const value = (name: string | undefined, slot: Slot, after: Address): Address =>
    writeValue(slot, types.get(name) ?? [], after, writers);
  const openTag = (after: Address): Address => code.literal("<parameter=", after);
  const syntax: MemberSyntax = {
    named: (it, after) => code.literal(`${expectXmlName(it.name)}>`, value(it.name, it.value, after)),
    extra({ keys, value: slot }, after) {
      const language = languages.both(keys.language, languages.matching(NAME));
      const names = languages.strings(language, keys.minLength, Math.min(keys.maxLength, MOST_NAME_CHARACTERS));
      if (!names) throw refusal("the names of its parameters do not fit into this model's markup");
      return code.call(rawText(code, "", names, CLOSERS.angle), value(undefined, slot, after));
    },
    first: openTag,
    separator: openTag,
    close: code.literal("</function>", code.return),
    // A call that gives a parameter twice is malformed.
    repeatsExtras: false,
  };
  return code.fork(shapes.map((it) => code.call(writeMembers(code, graph, it, syntax), next, 1)));
}
