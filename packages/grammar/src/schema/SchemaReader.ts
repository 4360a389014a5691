import { unescape as percentDecode } from "node:querystring";
import { isRecord, show, unexpected } from "@warpfuse/core/kit";
import { type Budget, LIMITS, refusal } from "../limits.ts";
import { ANNOTATIONS, KEYWORDS, notEnforced } from "./keywords.ts";
import type { Schema } from "./Schema.ts";

interface Reference {
  readonly from: Schema;
  readonly name: string;
  readonly target: string;
  /** What `#` means there. */
  readonly base: unknown;
}

const MOST_PATH_CHARACTERS = 200;

/** A path is only for messages, where its end says most. */
function shortened(path: string): string {
  return path.length > MOST_PATH_CHARACTERS ? `...${path.slice(-MOST_PATH_CHARACTERS)}` : path;
}

/** Reads the schemas of one document. Definitions that nothing refers to are not looked at. */
export class SchemaReader {
  readonly #document: unknown;
  readonly #budget: Budget;
  readonly #known = new Map<unknown, Schema>();
  readonly #unresolved: Reference[] = [];

  constructor(document: unknown, budget: Budget) {
    this.#document = document;
    this.#budget = budget;
  }

  read(raw: unknown): Schema {
    const schema = this.#read(raw, "#", 0, this.#document);
    for (let it = this.#unresolved.pop(); it; it = this.#unresolved.pop()) {
      it.from.all.push(this.#read(this.#resolve(it), it.target, 0, it.base));
    }
    return schema;
  }

  #resolve({ name, target, base }: Reference): unknown {
    if (target !== "#" && !target.startsWith("#/")) {
      throw notEnforced(name, `${show(target)} is no pointer into this schema, such as "#/$defs/name"`);
    }
    let found = base;
    for (const part of target.split("/").slice(1)) {
      const key = percentDecode(part).replaceAll("~1", "/").replaceAll("~0", "~");
      if (typeof found !== "object" || found === null || !Object.hasOwn(found, key)) {
        throw refusal(`${name} points to ${show(target)}, which does not exist`);
      }
      found = (found as Record<string, unknown>)[key];
    }
    return found;
  }

  #read(raw: unknown, pointer: string, depth: number, outerBase: unknown): Schema {
    const known = this.#known.get(raw);
    if (known) return known;
    const path = shortened(pointer);
    if (depth > LIMITS.schemaDepth) throw refusal(`it nests deeper than the limit of ${LIMITS.schemaDepth} schemas`);
    if (typeof raw !== "boolean" && !isRecord(raw)) throw unexpected(path, "a schema", raw);
    const own = raw === false ? { types: [] } : {};
    const schema: Schema = { id: this.#known.size, path, own, hints: new Set(), all: [], choices: [] };
    this.#known.set(raw, schema);
    if (typeof raw === "boolean") return schema;
    const base = typeof raw.$id === "string" && !raw.$id.startsWith("#") ? raw : outerBase;
    for (const [keyword, value] of Object.entries(raw)) {
      this.#budget.spend(20);
      if (ANNOTATIONS.has(keyword) || keyword.startsWith("x-")) continue;
      const name = `${show(keyword)} at ${path}`;
      const rule = KEYWORDS.get(keyword);
      if (!rule) throw notEnforced(name);
      if (rule.type) schema.hints.add(rule.type);
      rule.read(value, {
        name,
        raw,
        schema,
        own,
        child: (it, key) => this.#read(it, `${path}/${keyword}${key === undefined ? "" : `/${key}`}`, depth + 1, base),
        follow: (target) => this.#unresolved.push({ from: schema, name, target, base }),
      });
    }
    return schema;
  }
}
