/** A trie of tokens' bytes, in preorder. Node 0 is the root, and a node's first child is the next node. */
export interface TokenTrie {
  /** The byte that leads to each node. */
  readonly bytes: Uint8Array;
  /** The node after each node's last descendant. */
  readonly ends: Int32Array;
  /** The tokens that end at node `n` are `ids[firstIds[n]]` up to `ids[firstIds[n + 1]]`. */
  readonly firstIds: Int32Array;
  readonly ids: Int32Array;
}

/** `spellings` has each id's bytes as Latin-1. */
export function buildTrie(members: readonly number[], spellings: readonly string[]): TokenTrie {
  const sorted = members.toSorted((a, b) => (spellings[a] < spellings[b] ? -1 : 1));
  const most = sorted.reduce((sum, id) => sum + spellings[id].length, 1);
  const bytes = new Uint8Array(most);
  const ends = new Int32Array(most);
  const firstIds = new Int32Array(most + 1);
  const path = [0];
  let nodes = 1;
  let previous = "";
  for (let index = 0; index < sorted.length; index++) {
    const spelling = spellings[sorted[index]];
    let shared = 0;
    while (shared < previous.length && previous.charCodeAt(shared) === spelling.charCodeAt(shared)) shared++;
    while (path.length > shared + 1) ends[path.pop() as number] = nodes;
    for (let at = shared; at < spelling.length; at++) {
      bytes[nodes] = spelling.charCodeAt(at);
      firstIds[nodes] = index;
      path.push(nodes++);
    }
    previous = spelling;
  }
  for (const node of path) ends[node] = nodes;
  firstIds[nodes] = sorted.length;
  return {
    bytes: bytes.slice(0, nodes),
    ends: ends.slice(0, nodes),
    firstIds: firstIds.slice(0, nodes + 1),
    ids: Int32Array.from(sorted),
  };
}

/** Adds the tokens that end at `node`. */
export function collectTokens({ firstIds, ids }: TokenTrie, node: number, into: number[]): void {
  for (let at = firstIds[node]; at < firstIds[node + 1]; at++) into.push(ids[at]);
}
