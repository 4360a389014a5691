import { Environment, Interpreter, Template } from "@huggingface/jinja";
import { isRecord } from "@warpfuse/core/kit";
import { dumps, Float, type PythonValue, str, strip } from "./pythonValues.ts";

/** The library's values and syntax nodes, whose classes it does not export. */
interface Value {
  readonly type: string;
  readonly value: unknown;
}
interface Node {
  readonly type: string;
  readonly value?: unknown;
  readonly negate?: boolean;
  readonly args?: readonly Node[];
  readonly operand: Node;
  readonly filter: Node;
  readonly callee?: Node;
  readonly object: Node;
  readonly property: Node;
  readonly operator: Node;
  readonly left: Node;
  readonly right: Node;
  readonly test: Node;
  readonly key: Node;
}

/** The library's declarations do not resolve under Node's rules for modules. */
const LibraryInterpreter: new (
  scope: unknown,
) => {
  run(program: unknown): { readonly value: string };
  evaluate(node: unknown, scope: unknown): Value;
} = Interpreter;

const classOf = (sample: unknown): (new (value: unknown) => Value) => new Environment().set("it", sample).constructor;
const FloatValue = classOf(0.5);
const IntegerValue = classOf(1);
const StringValue = classOf("");
const BooleanValue = classOf(true);
const ArrayValue = classOf([]);
const ObjectValue = classOf({});

function toValue(value: unknown): Value {
  if (typeof value === "string") return new StringValue(value);
  if (typeof value === "bigint") return new IntegerValue(value);
  // JSON writes a number of this size with an exponent, which Python reads as a float.
  if (typeof value === "number" && Math.abs(value) >= 1e21) return new FloatValue(value);
  if (value instanceof Float) return new FloatValue(value.value);
  if (Array.isArray(value)) return new ArrayValue(value.map(toValue));
  if (!isRecord(value)) return new Environment().set("it", value);
  const entries = value instanceof Map ? [...value] : Object.entries(value).filter(([, it]) => it !== undefined);
  return new ObjectValue(new Map(entries.map(([key, it]) => [key, toValue(it)])));
}

function toPython({ type, value }: Value): PythonValue {
  if (type === "FloatValue") return new Float(value as number);
  if (Array.isArray(value)) return value.map(toPython);
  if (value instanceof Map) return new Map([...value].map(([key, it]) => [key, toPython(it)]));
  return (value ?? null) as PythonValue;
}

const textOf = (value: Value): string => (value.type === "UndefinedValue" ? "" : str(toPython(value)));

const STATEMENTS = /^(StringLiteral|If|For|Set|Macro|Comment|Break|Continue|\w+Statement)$/;

/** Wraps each expression that `node` prints in a `Print` node, since the library prints as JavaScript does. */
function markPrinted(node: unknown): void {
  if (typeof node !== "object" || node === null) return;
  for (const [key, child] of Object.entries(node)) {
    markPrinted(child);
    if (!["body", "alternate", "defaultBlock"].includes(key) || !Array.isArray(child)) continue;
    for (const [i, operand] of child.entries()) {
      if (STATEMENTS.test(operand.type)) continue;
      child[i] = Object.assign(Object.create(operand), { type: "Print", operand });
    }
  }
}

/** The library's interpreter, but with Python's result wherever the two differ on what chat templates do. */
class PythonInterpreter extends LibraryInterpreter {
  override evaluate(node: Node | undefined, scope: unknown): Value {
    switch (node?.type) {
      case "Evaluated":
        return node.value as Value;
      case "Print":
        return new StringValue(textOf(this.evaluate(node.operand, scope)));
      case "FilterExpression":
        return this.#filter(node, scope);
      case "CallExpression":
        return this.#strip(node, scope) ?? super.evaluate(node, scope);
      case "BinaryExpression":
        if (node.operator.value !== "~") break;
        return new StringValue([node.left, node.right].map((it) => textOf(this.evaluate(it, scope))).join(""));
      case "TestExpression": {
        if (node.test.value !== "iterable") break;
        const { type } = this.evaluate(node.operand, scope);
        return new BooleanValue(/^(Array|Tuple|String|Object|Undefined)/.test(type) !== node.negate);
      }
    }
    return super.evaluate(node, scope);
  }

  /** A call's arguments by name. Those without one get `names` in order. */
  #arguments({ args = [] }: Node, names: readonly string[], scope: unknown): Map<string, PythonValue> {
    return new Map(
      args.map((it, i) =>
        it.type === "KeywordArgumentExpression"
          ? [it.key.value as string, toPython(this.evaluate(it.value as Node, scope))]
          : [names[i], toPython(this.evaluate(it, scope))],
      ),
    );
  }

  #strip(call: Node, scope: unknown): Value | undefined {
    const { callee } = call;
    const method = callee?.type === "MemberExpression" ? String(callee.property.value) : "";
    if (!callee || !/^[lr]?strip$/.test(method)) return undefined;
    const { value } = this.evaluate(callee.object, scope);
    if (typeof value !== "string") return undefined;
    const characters = this.#arguments(call, ["chars"], scope).get("chars") ?? undefined;
    return new StringValue(strip(value, method, characters as string | undefined));
  }

  #filter(node: Node, scope: unknown): Value {
    const operand = this.evaluate(node.operand, scope);
    const name = (node.filter.callee ?? node.filter).value;
    const given = (...names: string[]): Map<string, PythonValue> => this.#arguments(node.filter, names, scope);
    if (name === "string") return new StringValue(textOf(operand));
    if (name === "trim") return new StringValue(strip(textOf(operand), "strip", given("chars").get("chars") as string));
    if (name === "tojson") {
      return new StringValue(dumps(toPython(operand), given("ensure_ascii", "indent", "separators", "sort_keys")));
    }
    if (name === "join" && Array.isArray(operand.value)) {
      return new StringValue(operand.value.map(textOf).join(str(given("d").get("d") ?? "")));
    }
    if (name === "length" && operand.type === "UndefinedValue") return new IntegerValue(0);
    return super.evaluate({ ...node, operand: { type: "Evaluated", value: operand } }, scope);
  }
}

const DATE = new Template("{{ strftime_now(format) }}");

const GLOBALS = {
  true: true,
  True: true,
  false: false,
  False: false,
  none: null,
  None: null,
  raise_exception(message: string): never {
    throw new Error(message);
  },
  range(first: number, second?: number, step = 1): number[] {
    const start = second === undefined ? 0 : first;
    return Array.from({ length: Math.ceil(((second ?? first) - start) / step) }, (_, i) => start + i * step);
  },
  strftime_now: (format: string): string => DATE.render({ format }),
};

export type Render = (variables: Readonly<Record<string, unknown>>) => string;

/** Parses a template, to be rendered as transformers renders it. */
export function compileTemplate(source: string): Render {
  // Python's Jinja reads every kind of line end as \n.
  const { parsed } = new Template(source.replace(/\r\n?/g, "\n"));
  markPrinted(parsed);
  return (variables) => {
    const scope = new Environment();
    for (const [name, value] of Object.entries({ ...variables, ...GLOBALS })) scope.setVariable(name, toValue(value));
    return new PythonInterpreter(scope).run(parsed).value;
  };
}
