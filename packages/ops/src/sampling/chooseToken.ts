// The CPU reference of `sample`, for one row.
import { IN_PROMPT } from "./counts.ts";

const f32 = Math.fround;
const LARGEST_FLOAT = (2 - 2 ** -23) * 2 ** 127;
const LEAST_TEMPERATURE = f32(1e-20);

function penalised(logit: number, entry: number, [presence, frequency, repetition]: Float64Array): number {
  const count = entry & (IN_PROMPT - 1);
  const scaled = f32(logit > 0 ? logit / repetition : logit * repetition);
  return count > 0 ? f32(scaled - f32(f32(frequency * count) + presence)) : scaled;
}

/** The first token with the highest value. */
function best(tokens: Uint32Array, valueAt: (token: number) => number): number {
  let winner = tokens[0];
  let highest = -Infinity;
  for (const token of tokens) {
    const value = valueAt(token);
    if (value > highest || (value === highest && token < winner)) {
      winner = token;
      highest = value;
    }
  }
  return winner;
}

export function chooseToken(
  logits: Float64Array,
  settings: Float64Array,
  counts: Float64Array | undefined,
  noise: (token: number) => number,
): number {
  const [temperature, topK, topP, minP] = settings;
  const penalties = settings.subarray(4);
  const scores = new Float64Array(logits.length);
  let tokens = new Uint32Array(scores.length);
  let top = 0;
  for (let token = 0; token < scores.length; token++) {
    const score = counts?.[token] ? penalised(logits[token], counts[token], penalties) : logits[token];
    scores[token] = Number.isNaN(score) ? -Infinity : Math.min(score, LARGEST_FLOAT);
    tokens[token] = token;
    if (scores[token] > scores[top]) top = token;
  }
  if (!(temperature >= LEAST_TEMPERATURE) || scores[top] === -Infinity) return top;

  const weightOf = (token: number): number => Math.exp((scores[token] - scores[top]) / temperature);
  // Sorting a whole vocabulary with a comparator is slow, so tokens below the k-th score go first.
  const least = topK >= 1 ? scores.toSorted().at(-topK) : undefined;
  if (least !== undefined) tokens = tokens.filter((token) => scores[token] >= least);
  if (topK >= 1 || topP < 1) tokens.sort((a, b) => scores[b] - scores[a] || a - b);
  if (topK >= 1) tokens = tokens.subarray(0, topK);
  if (topP < 1) {
    const wanted = topP * tokens.reduce((sum, token) => sum + weightOf(token), 0);
    let kept = 1;
    for (let mass = 1; kept < tokens.length && mass < wanted; kept++) mass += weightOf(tokens[kept]);
    tokens = tokens.subarray(0, kept);
  }
  if (minP > 0) tokens = tokens.filter((token) => token === top || weightOf(token) >= minP);
  return best(tokens, (token) => f32(scores[token] + temperature * noise(token)));
}
