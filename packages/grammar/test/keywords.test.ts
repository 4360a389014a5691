import { expectFailure } from "@warpfuse/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { parseUtf8, validatorOf } from "../testing/checkRandomSchemas.ts";
import { Random } from "../testing/Random.ts";
import { after, compiler, expectReplies, expectValues, seeds, speaker } from "./small.ts";

async function babbled(schema, count) {
  const grammar = await compiler.compile({ schema });
  return seeds(count).map((seed) => parseUtf8(speaker.babble(grammar, new Random(seed))));
}

describe("numbers", () => {
  test("no long decimal rounds onto an exclusive bound", () =>
    expectReplies(
      { schema: { type: "number", exclusiveMinimum: 0, exclusiveMaximum: 1 } },
      ["0.9999999999999999", "0.0000001", "1e-7", "2.5E-07"],
      ["0.99999999999999999", "1", "1.0", "0", "0.0", "-0", "1e0", "1e-400"],
    ));

  test("multiples are exact as decimals", async () => {
    await expectValues({ type: "number", multipleOf: 0.01 }, [19.99, 0.07, -3, 0], [0.001, 19.995]);
    await expectValues({ type: "integer", multipleOf: 86400 }, [0, 86400, -172800, 864000], [8640, 86401, 43200]);
    await expectValues(
      { multipleOf: 1_000_003, minimum: 1, maximum: 3e6 },
      [1_000_003, 2_000_006],
      [0, 3_000_009, 100],
    );
    await expectValues({ type: "integer", multipleOf: 1.5 }, [3, -9], [1.5, 4]);
    await expectValues({ minimum: -Infinity, maximum: Infinity }, [0, -1.5, 1e300], [null]);
    expect((await after({ schema: { multipleOf: 2 ** 63 } }, "")).accept(speaker.tokenize("-")[0])).toBe(false);
  });

  test("integers stay safe and other numbers finite", async () => {
    await expectReplies(
      { schema: { type: "integer" } },
      ["9007199254740991", "-9007199254740991"],
      ["9007199254740992", "01", "1.5", "-"],
    );
    await expectReplies(
      { schema: { type: "number" } },
      ["-1.5e+300", "100000000000000000000"],
      ["1e999", "1.", ".5", "+1"],
    );
  });

  test("every integer near its bounds is judged rightly", async () => {
    const values = seeds(261, -130);
    const isInside = (it) => it >= -19 && it <= 107;
    await expectValues(
      { type: "integer", minimum: -19.5, exclusiveMaximum: 108 },
      values.filter(isInside),
      values.filter((it) => !isInside(it)),
    );
  });

  test("draft 4's flags and OpenAPI's widths count", async () => {
    await expectValues({ type: "integer", minimum: 1, exclusiveMinimum: true, nullable: true }, [2, null], [1]);
    await expectValues({ type: "integer", format: "int32" }, [2 ** 31 - 1], [2 ** 31]);
  });
});

describe("strings", () => {
  test("an escape is the character that it stands for", () =>
    expectReplies(
      { schema: { type: "string", pattern: "^[é🐈/]+$", maxLength: 2 } },
      ['"\\u00E9\\/"', '"\\ud83d\\udc08🐈"'],
      ['"\\u00e8"', '"\\ud83d\\udc09"', '"é\\u00e9é"'],
    ));

  test("only whole, shortest UTF-8 and paired surrogates pass", () => {
    const quoted = (...bytes) => Buffer.of(0x22, ...bytes, 0x22);
    const broken = [
      [0xc3],
      [0x80],
      [0xc0, 0xaf],
      [0xe0, 0x9f, 0xbf],
      [0xed, 0xa0, 0x80],
      [0xf0, 0x8f, 0xbf, 0xbf],
      [0xf4, 0x90, 0x80, 0x80],
      [0xff],
      [0x0a],
    ];
    return expectReplies(
      { schema: { type: "string" } },
      ['"\u0800\ud7ff\ue000\u{10000}\u{10ffff}"', '"\\udbff\\udfff"'],
      [...broken.map((it) => quoted(...it)), '"\\ud83d"', '"\\udc08"', '"\\ud83d\\u0041"', '"\\x41"'],
    );
  });

  test("long bounds on the length are exact", () =>
    expectValues(
      { type: "string", minLength: 300, maxLength: 400 },
      ["é".repeat(300), " ".repeat(400)],
      [" ".repeat(299), " ".repeat(401)],
    ));

  test.each([
    "^(?:(?!ab).)*$",
    "^(?=.*a)(?=.*-).{3,}$",
    "\\Ba\\b",
    "(?:^|-)b{2}(?:$| )",
    "^(?:(?=a)|b)*a",
    "^[\\w-.]\\_?$",
    "^(?:a*)*$|[^]-",
    "^[^\\]a]{2,3}$",
    "^\\S{3,}$",
    "^[a]|[b]{2}$",
  ])("the pattern %s means what it does in JavaScript", (pattern) => {
    const longer = (words) => ["", ...words.flatMap((word) => [..."ab- "].map((it) => word + it))];
    const words = longer(longer(longer(longer([""]))));
    const matches = (it) => new RegExp(pattern).test(it);
    return expectValues(
      { type: "string", pattern },
      words.filter(matches),
      words.filter((it) => !matches(it)),
    );
  });

  test.each(["date-time", "duration", "email", "hostname", "ipv6", "uri", "uri-reference", "uuid", "byte"])(
    "random strings of the format %s are valid",
    async (format) => {
      const isValid = validatorOf({ format });
      expect((await babbled({ type: "string", format }, 40)).filter((it) => !isValid(it))).toEqual([]);
    },
  );
});

describe("objects and arrays", () => {
  test("white space is bounded", () =>
    expectReplies(
      { schema: { type: "object" } },
      ['{ "a": [ 1, 2 ] }', `{\n${" ".repeat(40)}"a":1\n}`],
      ['{  "a":1}', '{\n\n"a":1}', `{\n${" ".repeat(41)}"a":1}`, "{} ", " {}", "[]"],
    ));

  test("listed keys come in order, and are the only ones unless others are described", async () => {
    const properties = { a: { type: "integer" }, b: { type: "integer" } };
    await expectValues({ properties }, [{}, { b: 1 }, { a: 1, b: 2 }], [{ b: 1, a: 2 }, { c: 1 }, 5]);
    await expectReplies(
      { schema: { properties, additionalProperties: true } },
      ['{"a":1,"c":"x"}'],
      ['{"a":1,"a":"x"}', '{"\\u0061":"x"}'],
    );
  });

  test("names that JavaScript's objects have are names like any other", () =>
    expectReplies(
      {
        schema: JSON.parse('{"properties":{"__proto__":{"const":1},"toString":{"const":2}},"required":["__proto__"]}'),
      },
      ['{"__proto__":1,"toString":2}'],
      ["{}"],
    ));

  test("draft 7's tuples and definitions are read", () =>
    expectValues(
      {
        items: [{ $ref: "#/definitions/a~1b%20c" }],
        additionalItems: { type: "null" },
        definitions: { "a/b c": { const: 1 }, unused: { if: {} } },
      },
      [[], [1, null, null]],
      [[null], [1, 1]],
    ));

  test("a pointer under an $id starts from there", () => {
    const inner = { $id: "urn:inner", $ref: "#/$defs/a", $defs: { a: { const: 1 } } };
    return expectValues({ items: inner, $defs: { a: { const: 2 } } }, [[1]], [[2]]);
  });

  test("values nest to the limit, and nothing leads past it", async () => {
    const nested = (depth) => "[".repeat(depth) + "]".repeat(depth);
    await expectReplies({ schema: true }, [nested(56)], [nested(57)]);
    const list = { properties: { id: { const: 1 }, next: { $ref: "#" } }, required: ["id"] };
    const matcher = (await compiler.compile({ schema: list })).matcher();
    expect(speaker.tokenize(`${'{"id":1,"next":'.repeat(55)}{"id":1`).every((id) => matcher.accept(id))).toBe(true);
    expect([",", "}"].map((it) => matcher.accept(it.charCodeAt(0)))).toEqual([false, true]);
  });

  test("alternatives that stay open at every level do not multiply", () => {
    const node = (op) => ({ properties: { left: { $ref: "#" }, op: { const: op } }, required: ["left", "op"] });
    const tree = (last) => seeds(50).reduce((left, i) => ({ left, op: i === 49 ? last : "+-*"[i % 3] }), 1);
    return expectValues({ anyOf: [{ type: "integer" }, ...[..."+-*"].map(node)] }, [tree("*")], [tree("/")]);
  });
});

describe("what libraries emit", () => {
  const Tree = z.object({
    id: z.int(),
    get children() {
      return z.array(Tree).max(2);
    },
  });
  const ZOD = {
    strings: z.object({
      a: z.email(),
      b: z.uuid(),
      c: z.url(),
      d: z.hostname(),
      e: z.emoji(),
      f: z.base64(),
      g: z.cuid2(),
      h: z.string().startsWith("a.").endsWith("}"),
    }),
    times: z.tuple([
      z.iso.datetime(),
      z.iso.datetime({ offset: true, local: true }),
      z.iso.date(),
      z.iso.time(),
      z.iso.duration(),
    ]),
    addresses: z.tuple([z.ipv4(), z.ipv6(), z.cidrv4(), z.e164()]),
    numbers: z.tuple([
      z.int().positive(),
      z.number().gt(0).lt(1),
      z.number().multipleOf(0.1).max(50).min(0),
      z.int32(),
    ]),
    options: z.object({
      a: z.string().nullable(),
      b: z.boolean().optional(),
      c: z.enum(["x", "y"]).default("x"),
      d: z.never().optional(),
    }),
    unions: z.discriminatedUnion("kind", [
      z.object({ kind: z.literal("a"), n: z.int() }),
      z.object({ kind: z.literal(["b", "c"]) }),
    ]),
    records: z.tuple([
      z.record(z.string().regex(/^[a-z]{2}$/), z.int()),
      z.record(z.enum(["a", "b"]), z.null()),
      z.partialRecord(z.enum(["a", "b"]), z.null()),
    ]),
    intersections: z.intersection(z.looseObject({ a: z.int() }), z.looseObject({ b: z.null() })),
    recursion: Tree,
  };

  test.each(Object.entries(ZOD))("zod takes random answers for its %s", async (_, type) => {
    for (const target of ["draft-2020-12", "draft-7"]) {
      const values = await babbled(z.toJSONSchema(type, { target }), 10);
      expect(values.filter((it) => !type.safeParse(it).success)).toEqual([]);
    }
  });

  test("pydantic's unions, wrappers and decimals are enforced", () => {
    const pet = (kind) => ({
      type: "object",
      title: kind,
      properties: { kind: { const: kind, default: kind, type: "string" } },
    });
    const schema = {
      $defs: { Cat: pet("cat"), Dog: pet("dog"), Size: { enum: ["s", "m"], type: "string" } },
      type: "object",
      properties: {
        pet: { oneOf: [{ $ref: "#/$defs/Cat" }, { $ref: "#/$defs/Dog" }], discriminator: { propertyName: "kind" } },
        size: { allOf: [{ $ref: "#/$defs/Size" }], default: "s" },
        price: { anyOf: [{ type: "number" }, { type: "string", pattern: "^(?!^[-+.]*$)[+-]?0*\\d*\\.?\\d*$" }] },
      },
    };
    return expectValues(
      schema,
      [{ pet: { kind: "dog" }, size: "m", price: "1.50" }],
      [{ pet: {} }, { size: "l" }, { price: "-." }],
    );
  });

  test("a oneOf is taken where no value that is written obeys two options", () => {
    const needs = (key) => ({ type: "object", properties: { [key]: { type: "null" } }, required: [key] });
    return expectValues(
      { oneOf: [needs("a"), needs("b"), { type: "integer", maximum: 0 }, { type: "number", minimum: 1 }] },
      [{ a: null }, { b: null }, 0, 1.5],
      [{ a: null, b: null }, 0.5],
    );
  });
});

describe("what pydantic emits", () => {
  test("a set of listed values has them in any order, and none twice", async () => {
    const set = { type: "array", uniqueItems: true, items: { enum: ["a", "ab", 1, 12, null] } };
    await expectValues(set, [[], [12, 1], [null, 12, "ab", 1, "a"]], [["a", "a"], [1, 12, 1], ["b"]]);
    await expectValues({ ...set, minItems: 2, maxItems: 3 }, [[1, "a"]], [[], [1], [1, 12, "a", null]]);
    const widest = { ...set, items: { enum: seeds(10) }, minItems: 4 };
    const isValid = validatorOf(widest);
    expect((await babbled(widest, 40)).filter((it) => !isValid(it))).toEqual([]);
  });

  test("its formats and named groups are read", async () => {
    await expectValues({ type: "string", pattern: "^(?P<area>\\d{3})-\\d$" }, ["123-4"], ["12-4"]);
    await expectValues({ type: "string", format: "base64url" }, ["-_8="], ["+/8="]);
    await expectValues({ type: "string", format: "file-path" }, ["a b.txt"], [1]);
  });
});

describe("refusals", () => {
  const chain = (count, link) => ({
    $ref: "#/$defs/0",
    $defs: Object.fromEntries(seeds(count + 1).map((i) => [i, i < count ? link({ $ref: `#/$defs/${i + 1}` }) : {}])),
  });
  const nested = (depth) => seeds(depth).reduce((items) => ({ items }), {});
  const circular = { items: {} };
  circular.items = circular;

  test.each([
    [{ properties: { a: { uniqueItems: true } } }, '"uniqueItems" at #/properties/a cannot be enforced'],
    [{ uniqueItems: true, items: { enum: seeds(11) } }, 'need an "enum" of at most 10 values'],
    [{ uniqueItems: true, items: { type: "boolean" }, minItems: 3 }, "fewer than 3 different items"],
    ...[
      "not",
      "if",
      "contains",
      "dependentRequired",
      "unevaluatedProperties",
      "$dynamicRef",
      "maxlength",
      "constructor",
    ].map((it) => [{ [it]: { type: "null" } }, `"${it}" at # cannot be enforced`]),
    [{ format: "jwt" }, '"jwt" is not a known format'],
    [{ minProperties: 2 }, '"minProperties" at # cannot be enforced'],
    [
      { oneOf: [{ type: "integer" }, { type: "number" }] },
      /"oneOf" at # cannot be enforced: .* both option 0 and option 1/,
    ],
    [{ oneOf: [{ enum: [1, 2] }, { const: 2 }] }, '"oneOf" at # cannot be enforced'],
    [{ pattern: "(a)\\1" }, '"pattern" at #: backreferences'],
    [{ pattern: "(?<=a)b" }, "lookbehind"],
    [{ pattern: "\\Aa\\Z" }, "\\Z is not supported"],
    [{ pattern: "(" }, "no JavaScript regular expression"],
    [{ $ref: "other.json" }, '"$ref" at # cannot be enforced'],
    [{ $ref: "#/$defs/a" }, "does not exist"],
    [{ anyOf: [{ $ref: "#" }] }, "with no value between"],
    [{ type: "str" }, '"type" at # must be'],
    [{ maxLength: "5" }, '"maxLength" at # must be an integer'],
    [{ multipleOf: 0 }, "above 0"],
    [{ required: true }, "a list of names"],
    [{ properties: { a: null } }, "#/properties/a must be a schema"],
    [null, "must be a schema"],
    [
      { properties: { a: { minimum: 2, maximum: 1 } }, required: ["a"] },
      "no value can be written that obeys #/properties/a",
    ],
    [{ properties: { a: { $ref: "#" } }, required: ["a"] }, "no value can be written"],
    [circular, "must be JSON"],
    [{ const: NaN }, 'must be JSON: "const" is NaN'],
    [{ properties: { a: String } }, 'must be JSON: "a" is'],
    [{ properties: new Map([["a", {}]]) }, 'must be JSON: "properties" is Map'],
    [{ enum: [1, Infinity] }, '"enum" at # cannot be enforced: a constant beyond'],
    [JSON.parse('{"const": {"id": 12345678901234567891}}'), "loses digits"],
    [{ pattern: "^[_[:alpha:]]+$" }, "[:alpha:] is not supported"],
    [{ pattern: "^[^😀\\_]$" }, "Invalid escape"],
    [{ pattern: "\\p{L}\\_" }, "Invalid escape"],
    [{ properties: { ["a".repeat(1e5)]: { if: {} } } }, /"if" at \.{3}a{200} cannot/],
    [{ description: "a".repeat(1e6) }, "limit of 1000000 characters"],
    [nested(200), "limit of 128"],
    [nested(50_000), "limit of 128"],
    [chain(200, (it) => it), "limit of 128 references"],
    [chain(60, (items) => ({ items, minItems: 1 })), "limit of 56"],
    [{ allOf: seeds(11).map((i) => ({ anyOf: [{ minimum: i }, { maximum: i }] })) }, "limit of 1024 alternatives"],
    [{ properties: Object.fromEntries(seeds(1025).map((i) => [i, {}])) }, "limit of 1024 optional properties"],
    [{ pattern: "a[ab]{30}$" }, /limit of \d+ (states|steps|seconds)/],
    [{ pattern: "(?:a{1000}){100000}" }, /limit of \d+ (steps|seconds)/],
    [{ pattern: `${"(".repeat(50_000)}${")".repeat(50_000)}` }, "nests too deeply"],
    [{ type: "number", multipleOf: 1.000003 }, '"multipleOf" at #: it takes more than the limit'],
  ])("case %# names its cause", (schema, message) =>
    expectFailure(compiler.compile({ schema }), "ERR_ARGUMENT", message),
  );

  test("annotations are accepted", () =>
    expectValues({ type: "array", title: "a", default: { not: 1 }, examples: [], "x-order": 1, uniqueItems: false }, [
      [1, 1],
    ]));
});
