import { VECTOR_BYTES } from "../cuda/Operand.ts";
import { Tensor } from "../tensor/Tensor.ts";

/** No valid argument nests deeper. */
const MOST_DEPTH = 3;

/** A few thousand signatures. Past that the cache starts again, so that ever-changing shapes cannot exhaust memory. */
const MOST_NODES = 50_000;

const [OPEN, CLOSE, INVALID, MINUS_ZERO] = ["open", "close", "invalid", "-0"].map(Symbol);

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
  #root = this.#newNode();

  clear(): void {
    this.#nodes = 0;
    this.#root = this.#newNode();
  }

  /** Accepts any arguments. `aliases` names what their addresses add to the signature. */
  slotFor(inputs: unknown, options: unknown, aliases: readonly string[]): Slot<Value> {
    if (this.#nodes > MOST_NODES) this.clear();
    let node = this.#walk(this.#walk(this.#root, inputs, 0), options, 0);
    for (const name of aliases) node = this.#step(node, name);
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

  #walk(start: Node<Value>, value: unknown, depth: number): Node<Value> {
    if (typeof value !== "object" || value === null)
      return this.#step(start, Object.is(value, -0) ? MINUS_ZERO : value);
    if (value instanceof Tensor) {
      if (value.isDisposed) return this.#step(start, INVALID);
      const { layout, address } = value.region;
      return this.#step(this.#step(this.#step(start, value.device), layout.key), address & (VECTOR_BYTES - 1));
    }
    if (Array.isArray(value) || depth === MOST_DEPTH) return this.#step(start, INVALID);
    let node = this.#step(start, OPEN);
    for (const name in value) node = this.#walk(this.#step(node, name), value[name as keyof object], depth + 1);
    return this.#step(node, CLOSE);
  }
}
