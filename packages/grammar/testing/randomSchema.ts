import type { Random } from "./Random.ts";

export interface Sampled {
  readonly schema: Record<string, unknown>;
  /** A value in the form that grammars write. It may or may not be valid. */
  sample(): unknown;
}

const NUMBERS = [0, 1, -1, 2, 3, 7, 10, 15, 99, 100, 101, -100, 250, 1000, 0.5, -0.5, 0.25, 2.5, 99.75, -7.125, 123456];
const WORDS = [
  "",
  "a",
  "ab",
  "abc",
  "Ab9",
  "a b",
  "a.b",
  "12",
  "x-1",
  "é",
  "猫と犬",
  "🐈🐈",
  'q"\\',
  "a\nb",
  "aaaaaaaaab",
];
const PATTERNS = [
  ...["^[a-z]+$", "b", "^a", "\\d$", "^[^b]*$", "^.{2,3}$", "^(?:ab|a)c?$", "^\\w+(?: \\w+)?$", "^\\p{L}{1,30}$"],
  ...["^(?!a)", "^(?=.*b)[a-c]{0,12}$", "\\bb", "^[\\u{1F400}-\\u{1F40F}é]*$", '^[q"\\\\]+$', "^(?:aa)*b?$", "^\\S+$"],
];
const FORMATS: Record<string, readonly string[]> = {
  date: ["2024-02-29", "2023-02-29", "1999-12-31", "1900-02-29", "2020-04-31"],
  time: ["23:59:59Z", "08:00:00.25+01:00", "24:00:00Z"],
  "date-time": ["2000-02-29T12:00:00Z", "2021-06-01T01:02:03.456-07:00", "2021-13-01T00:00:00Z"],
  duration: ["P1Y2M3DT4H", "P3W", "PT5S", "P", "P1DT"],
  email: ["a.b+c@mail-1.example.org", "a..b@example.org", "a@b"],
  hostname: ["a-1.example.org", "localhost", "-a.org"],
  ipv4: ["192.0.2.255", "192.0.2.256"],
  ipv6: ["2001:db8::1", "::", "1:2:3:4:5:6:7:8", "1::2::3"],
  uri: ["https://example.org:8080/a/b?c=d%20e#f", "urn:isbn:1", "no scheme"],
  "uri-reference": ["../a?b", "https://example.org", "a b"],
  "json-pointer": ["", "/a~1b/0", "a", "/~"],
  uuid: ["123e4567-e89b-42d3-a456-426614174000", "123e4567"],
};
const KEYS = ["a", "ab", "name", "b c", "é", 'q"', "$ref", "z"];

function numberSchema(random: Random): Sampled {
  const [low, high] = [random.pick(NUMBERS), random.pick(NUMBERS)].sort((a, b) => a - b);
  const schema = {
    type: random.pick(["number", "integer"]),
    ...random.someOf(
      { [random.pick(["minimum", "exclusiveMinimum"])]: low, [random.pick(["maximum", "exclusiveMaximum"])]: high },
      0.6,
    ),
    // A validator divides doubles, which is exact for these.
    ...random.someOf({ multipleOf: random.pick([2, 3, 5, 10, 15, 50, 101, 0.5, 0.25, 1.5]) }, 0.3),
  };
  return { schema, sample: () => random.pick([low, high, random.pick(NUMBERS), random.pick(NUMBERS)]) };
}

function formatSchema(random: Random): Sampled {
  const format = random.pick(Object.keys(FORMATS));
  const schema = { type: "string", format, ...random.someOf({ maxLength: 40 }) };
  return { schema, sample: () => random.pick(FORMATS[format]) };
}

function stringSchema(random: Random): Sampled {
  const keywords = {
    pattern: random.pick(PATTERNS),
    minLength: random.below(4),
    maxLength: random.pick([2, 3, 5, 10, 200]),
  };
  return { schema: { type: "string", ...random.someOf(keywords) }, sample: () => random.pick(WORDS) };
}

function enumSchema(random: Random): Sampled {
  const anyValue = (): unknown => random.pick<unknown>([...WORDS, ...NUMBERS, true, null, [1, "a"], { a: [] }]);
  const values = [...new Map([anyValue(), ...random.some(4, anyValue)].map((it) => [JSON.stringify(it), it])).values()];
  const schema =
    values.length === 1 ? { const: values[0] } : { enum: values, ...random.someOf({ type: "string" }, 0.2) };
  return { schema, sample: () => random.pick([...values, anyValue()]) };
}

function arraySchema(random: Random, inner: () => Sampled): Sampled {
  const prefix = random.chance(0.3) ? random.some(2, inner) : [];
  const rest = inner();
  const schema = {
    type: "array",
    ...(prefix.length > 0 && { prefixItems: prefix.map((it) => it.schema) }),
    items: random.chance(0.1) ? false : rest.schema,
    ...random.someOf({ minItems: random.below(3), maxItems: 1 + random.below(3) }),
  };
  return { schema, sample: () => random.some(3, (index) => (prefix[index] ?? rest).sample()) };
}

export function objectSchema(random: Random, inner: () => Sampled): Sampled {
  const named = KEYS.filter(() => random.chance(0.3)).map((key) => [key, inner()] as const);
  const extra = random.chance(0.25) ? inner() : undefined;
  const schema = {
    type: "object",
    properties: Object.fromEntries(named.map(([key, it]) => [key, it.schema])),
    required: named.map(([key]) => key).filter(() => random.chance(0.5)),
    ...(extra && random.chance(0.4)
      ? { patternProperties: { "^x": extra.schema }, additionalProperties: false }
      : { additionalProperties: extra?.schema ?? false }),
    ...random.someOf({ minProperties: 1, maxProperties: 2, propertyNames: { maxLength: 3 } }, 0.12),
  };
  const members = extra ? [...named, ["x1", extra] as const, ["other", extra] as const] : named;
  const sample = (): unknown =>
    Object.fromEntries(members.filter(() => random.chance(0.7)).map(([key, it]) => [key, it.sample()]));
  return { schema, sample };
}

function unionSchema(random: Random, inner: () => Sampled): Sampled {
  const options = [inner(), ...random.some(2, inner)];
  if (random.chance(0.6))
    return { schema: { anyOf: options.map((it) => it.schema) }, sample: () => random.pick(options).sample() };
  // The tag comes last, so that the options stay undecided as long as they can.
  const oneOf = options.map(({ schema }, tag) => ({
    type: "object",
    properties: { value: schema, tag: { const: tag } },
    required: ["value", "tag"],
  }));
  const sample = (): unknown => ({ value: random.pick(options).sample(), tag: random.below(options.length) });
  return { schema: { oneOf }, sample };
}

function intersectionSchema(random: Random): Sampled {
  const make = random.pick([numberSchema, stringSchema]);
  const parts = [make(random), make(random)];
  return { schema: { allOf: parts.map((it) => it.schema) }, sample: () => random.pick(parts).sample() };
}

/** `makeRoot` chooses the outermost kind of schema. */
export function randomSchema(random: Random, makeRoot?: typeof objectSchema): Sampled {
  let openReferences = 0;
  const reference: Sampled = {
    schema: { $ref: "#" },
    sample() {
      const value = ++openReferences < 3 ? root.sample() : null;
      openReferences--;
      return value;
    },
  };
  const leaves: Sampled[] = [
    { schema: { type: ["boolean", "null"] }, sample: () => random.pick([true, false, null, 0]) },
    { schema: {}, sample: () => random.pick<unknown>([1.5e-7, 6.02e23, "a", [[], { b: null }]]) },
  ];

  function any(depth: number, isNested: boolean): Sampled {
    const nested = (): Sampled => any(depth + 1, true);
    if (isNested && random.chance(0.08)) return reference;
    if (random.chance(0.8 - 0.27 * depth)) {
      const make = random.pick([arraySchema, objectSchema, objectSchema, unionSchema]);
      return make(random, make === unionSchema ? () => any(depth + 1, isNested) : nested);
    }
    const anyLeaf = (): Sampled => random.pick(leaves);
    return random.pick([numberSchema, stringSchema, formatSchema, enumSchema, intersectionSchema, anyLeaf])(random);
  }

  const root = makeRoot ? makeRoot(random, () => any(1, true)) : any(0, false);
  return root;
}
