import { VECTOR_BYTES } from "../cuda/Operand.ts";
import { isPlain } from "../expectations.ts";
import { Tensor } from "../tensor/Tensor.ts";
import { ResultSet } from "./ResultSet.ts";

// Arguments past these limits are not worth a place in the cache.
const MOST_DEPTH = 8;
const MOST_ITEMS = 4096;

// Past either, the cache starts again, so that ever-changing shapes leave memory flat. A plan takes about 10 KB.
const MOST_SIGNATURES = 256;
const MOST_NODES = 50_000;

const [OPEN, CLOSE, MINUS_ZERO] = ["open", "close", "-0"].map(Symbol);

function isList(value: object): value is Iterable<unknown> & { length: number } {
  return Array.isArray(value) || (ArrayBuffer.isView(value) && !(value instanceof DataView));
}

/** A copy of an option's data, which a cached call can keep while its caller changes the original. */
export function snapshot(value: unknown, depth = 1): unknown {
  if (typeof value !== "object" || value === null || depth === MOST_DEPTH) return value;
  if (Array.isArray(value)) return value.length > MOST_ITEMS ? value : value.map((it) => snapshot(it, depth + 1));
  if (isList(value)) return Uint8Array.prototype.slice.call(value);
  if (!isPlain(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([name, it]) => [name, snapshot(it, depth + 1)]));
}

export interface Slot<Value> {
  value: Value | undefined;
}

interface Node<Value> extends Slot<Value> {
  /** The branch taken last, which a loop is likely to take again. */
  lastToken: unknown;
  lastChild: Node<Value> | undefined;
  children: Map<unknown, Node<Value>> | undefined;
}

/**
 * Keeps a value for each call signature: two calls share one only if the same checks pass and the same plan serves.
 * It walks a tree with one branch for each fact, because building a string key would cost as much as a launch.
 */
export class SignatureCache<Value> {
  #nodes = 0;
  #signatures = 0;
  #root = this.#newNode();

  clear(): void {
    this.#nodes = 0;
    this.#signatures = 0;
    this.#root = this.#newNode();
  }

  /**
   * Accepts any arguments. `aliases` names what their addresses add to the signature.
   * Arguments that cannot be compared by value, such as a class's instance, get an empty slot each time.
   */
  slotFor(inputs: unknown, options: unknown, aliases: readonly string[]): Slot<Value> {
    if (this.#signatures > MOST_SIGNATURES || this.#nodes > MOST_NODES) this.clear();
    const afterInputs = this.#walk(this.#root, inputs, 0, true);
    let node = afterInputs && this.#walk(afterInputs, options, 0, false);
    if (!node) return { value: undefined };
    for (const name of aliases) node = this.#step(node, name);
    if (node.value === undefined) this.#signatures++;
    return node;
  }

  #newNode(): Node<Value> {
    this.#nodes++;
    return { value: undefined, lastToken: undefined, lastChild: undefined, children: undefined };
  }

  #step(node: Node<Value>, token: unknown): Node<Value> {
    if (node.lastChild === undefined) {
      node.lastChild = this.#newNode();
    } else if (node.lastToken !== token) {
      node.children ??= new Map([[node.lastToken, node.lastChild]]);
      node.lastChild = node.children.get(token) ?? this.#newNode();
      node.children.set(token, node.lastChild);
    }
    node.lastToken = token;
    return node.lastChild;
  }

  /** Only operands are given to each call anew, so a tensor anywhere else cannot be told by its layout. */
  #walk(start: Node<Value>, value: unknown, depth: number, isOperand: boolean): Node<Value> | undefined {
    if (typeof value !== "object" || value === null)
      return this.#step(start, Object.is(value, -0) ? MINUS_ZERO : value);
    if (value instanceof Tensor) {
      if (value.isDisposed || !isOperand) return undefined;
      const { layout, address } = value.region;
      return this.#step(this.#step(this.#step(start, value.device), layout.key), address & (VECTOR_BYTES - 1));
    }
    if (depth === MOST_DEPTH) return undefined;
    if (!isPlain(value) && !(value instanceof ResultSet)) return this.#walkList(start, value, depth);
    let node: Node<Value> | undefined = this.#step(start, OPEN);
    for (const name in value) {
      const holdsOperands = isOperand || (depth === 0 && name === "out");
      node = this.#walk(this.#step(node, name), value[name as keyof object], depth + 1, holdsOperands);
      if (!node) return undefined;
    }
    return this.#step(node, CLOSE);
  }

  #walkList(start: Node<Value>, list: object, depth: number): Node<Value> | undefined {
    if (!isList(list) || list.length > MOST_ITEMS) return undefined;
    let node: Node<Value> | undefined = this.#step(start, Object.getPrototypeOf(list));
    for (const item of list) {
      node = this.#walk(node, item, depth + 1, false);
      if (!node) return undefined;
    }
    return this.#step(node, CLOSE);
  }
}
