// Runs the scheduler's passes on a model of hashes, and asserts that every read finds what its sequence wrote.
import assert from "node:assert/strict";
import { sampledRowsUpTo } from "../dist/engine/stepShapes.js";
import * as cache from "../dist/models/Cache.js";

// Each use of an imported name is a call of a getter here.
const { PAGE_SIZE } = cache;

const hashOn = (hash, token) => (Math.imul(hash ^ (hash >>> 15), 0x2c1b3c6d) + token + 1) >>> 0;
const TOKENS = 50;

/** The hash picks a token. If that is not allowed, the next one that is. */
function choiceAfter(hash, isAllowed = (_token) => true) {
  for (let i = hash >>> 8; i < (hash >>> 8) + TOKENS; i++) if (isAllowed(i % TOKENS)) return i % TOKENS;
  return undefined;
}

/** What the model writes with no cache, no batch, no drafts and no masks. */
export function plainReply({ prompt, maxTokens, endTokens, minTokens = 0, grammar }) {
  const reply = [];
  for (let hash = prompt.reduce(hashOn, 0); reply.length < maxTokens && !endTokens.has(reply.at(-1)); ) {
    const obeys = (token) => grammar?.allows(reply, token) ?? true;
    const isTimely = (token) => reply.length >= minTokens || !endTokens.has(token);
    reply.push(choiceAfter(hash, (token) => obeys(token) && isTimely(token)) ?? choiceAfter(hash, obeys));
    hash = hashOn(hash, reply.at(-1));
  }
  return reply;
}

/** The "log probability" of a token is the hash of all before it. */
export function plainPromptLogprobs(prompt) {
  let hash = 0;
  return prompt.slice(1).map((id, at) => {
    hash = hashOn(hash, prompt[at]);
    return { id, logprob: hash };
  });
}

export function simulatedDevice(capacity) {
  const { pages, slots: slotCount, isRecurrent, hasDraftHead } = capacity;
  const rows = Array(pages * PAGE_SIZE);
  const slots = Array.from({ length: slotCount }, () => ({ drafts: Array(7).fill(0) }));
  const stateOf = ({ state, log }, accepted) => log[accepted - 1] ?? state;

  function rowOf(table, at) {
    if (!(table[Math.floor(at / PAGE_SIZE)] < pages)) assert.fail(`position ${at} has no page`);
    return table[Math.floor(at / PAGE_SIZE)] * PAGE_SIZE + (at % PAGE_SIZE);
  }

  /** Reads the `first` earlier tokens, writes `ids` behind them, and gives the hash after each. */
  function attend(table, first, ids, state) {
    let hash = 0;
    let promised = first > 0 ? rows[rowOf(table, 0)].token : ids[0];
    for (let start = 0; start < first; start += PAGE_SIZE) {
      const firstRow = rowOf(table, start);
      for (let i = 0; i < PAGE_SIZE && start + i < first; i++) {
        const row = rows[firstRow + i];
        hash = hashOn(hash, row.token);
        if (row.hash !== hash) assert.fail(`position ${start + i} holds another sequence's keys`);
        if (row.token !== promised) assert.fail("a stale draft key");
        promised = row.next;
      }
    }
    if (promised !== ids[0]) assert.fail("a stale draft key");
    if (isRecurrent) assert.equal(state, hash, "the recurrent state is not that of the pages");
    return ids.map((token, t) => {
      hash = hashOn(hash, token);
      rows[rowOf(table, first + t)] = { token, hash, next: ids[t + 1] };
      return hash;
    });
  }

  function advance({ slot, pages: table, limit, endTokens }, length, hashes, ids, masks, depth) {
    const kept = [];
    for (let isLive = true; isLive; ) {
      const mask = masks[kept.length];
      const token = choiceAfter(hashes[kept.length], mask && ((it) => (mask[it >>> 5] >>> (it & 31)) & 1));
      rows[rowOf(table, length - 1 + kept.length)].next = token;
      kept.push(token);
      const hasEnded = endTokens.includes(token) || length + kept.length === limit;
      Object.assign(slots[slot], { length: hasEnded ? 0 : length + kept.length, accepted: kept.length, token });
      isLive = !hasEnded && token === ids[kept.length];
    }
    // Three drafts in four are right. The draft head writes a row for each but the last.
    const own = slots[slot];
    for (
      let [k, hash] = [0, hashOn(hashes[kept.length - 1], own.token)];
      k < depth && hasDraftHead && own.length > 0;
      k++
    ) {
      own.drafts[k] = choiceAfter(hash) + Number(hash % 4 === 0);
      hash = hashOn(hash, own.drafts[k]);
      if (k > 0) rows[rowOf(table, own.length - 2 + k)] = { hash: NaN };
    }
    return kept;
  }

  /** Behind the drafts that were made for a sequence lie whatever others its slot has held. */
  const draftsAt = (slot, depth) => slots[slot].drafts.slice(0, depth);

  function stepRow(row, masks, depth) {
    const own = slots[row.slot];
    if (own.length === 0) return [];
    const ids = [own.token, ...draftsAt(row.slot, depth)];
    own.state = stateOf(own, own.accepted);
    own.log = attend(row.pages, own.length - 1, ids, own.state);
    return advance(row, own.length, own.log, ids, masks, depth);
  }

  function prefillChunk({ ids, first, pages: table, slot, keep, next }) {
    const hashes = attend(table, first, ids, slots[slot].state);
    rows[rowOf(table, first + ids.length - 1)].next = next;
    slots[slot].state = hashes.at(-1);
    if (keep) Object.assign(slots[keep.slot], { state: hashes[keep.length - first - 1], log: [] });
    return hashes;
  }

  function run(pass, masksOf) {
    const { rows: replies, depth, starts = [], chunks = [] } = pass;
    const width = depth + 1;
    for (const [i, draft] of pass.drafts?.entries() ?? [])
      slots[replies[Math.floor(i / depth)].slot].drafts[i % depth] = draft;
    const masks = [];
    // Like a staging buffer, a mask starts out with whatever was there.
    if (pass.isMasked)
      masksOf((slot) => draftsAt(slot, depth))((row) => (masks[row] = Int32Array.of(0x12345678, 0x12345678)));
    const written = [...replies, ...chunks].flatMap(({ slot, keep }) => (keep ? [slot, keep.slot] : [slot]));
    assert.equal(new Set(written).size, written.length, "two sequences of a pass share a slot");
    for (const { slot, from, copy } of starts) {
      Object.assign(slots[slot], { state: from ? stateOf(slots[from.slot], from.accepted) : 0, log: [] });
      for (let i = 0; copy && i < PAGE_SIZE; i++) rows[copy[1] * PAGE_SIZE + i] = { ...rows[copy[0] * PAGE_SIZE + i] };
    }
    const kept = replies.map((row, n) => stepRow(row, masks.slice(n * width), depth));
    const tokens = kept.flatMap((it) => Array.from({ length: width }, (_, t) => it[t] ?? -1));
    const promptLogprobs = chunks.map((chunk) => {
      const { ids, first, next, firstRow } = chunk;
      const hashes = prefillChunk(chunk);
      if (firstRow)
        tokens.push(...advance(firstRow, first + ids.length, hashes.slice(-1), [], [masks[tokens.length]], depth));
      const following = chunk.promptLogprobs === undefined ? [] : [...ids.slice(1), next ?? []].flat();
      return following.map((id, t) => ({ id, logprob: hashes[t] }));
    });
    assert(tokens.length <= sampledRowsUpTo(capacity), "the machine has no room for the pass's logits");
    // Times that leap about keep the depth changing.
    return { tokens, promptLogprobs, milliseconds: 1 + ((tokens[0] ?? 0) & 7) };
  }

  return { run };
}
