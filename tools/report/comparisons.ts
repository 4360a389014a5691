// The kernels that the README compares: large products and attention under sustained load alone.
import { geometricMean } from "../results.ts";
import { showPeers } from "./peerNames.ts";
import { resultsOf } from "./recordings.ts";

export interface Comparison {
  readonly work: string;
  readonly peer: string;
  readonly isFloor: boolean;
  /** Microseconds: geometric means over the shapes. */
  readonly ours: number;
  readonly theirs: number;
  readonly ratio: number;
  readonly isHeadline: boolean;
}

interface Subject {
  readonly work: string;
  readonly packageName: string;
  readonly groups: RegExp;
  readonly isHeadline?: boolean;
}

const BESIDE_LIBRARIES: readonly Subject[] = [
  { work: "moeExperts, prompts", packageName: "moe", groups: /prefill$/, isHeadline: true },
  { work: "w4a16Gemm, a batch", packageName: "w4a16-gemm", groups: /a batch$/ },
  { work: "w4a16Gemm, prompts", packageName: "w4a16-gemm", groups: /prefill$/ },
  { work: "pagedAttention, prompts", packageName: "paged-attention", groups: /^prefill/ },
  { work: "sdpa in BF16", packageName: "sdpa-d192", groups: /^sustained BF16/, isHeadline: true },
  { work: "sdpa in FP8", packageName: "sdpa-d192", groups: /^sustained FP8/ },
  { work: "int8Gemm", packageName: "int8-gemm-bias", groups: /^sustained/ },
  { work: "floatGemm in BF16", packageName: "float-gemm", groups: /^BF16, many/ },
  { work: "floatGemm in block FP8", packageName: "float-gemm", groups: /^block FP8, many/, isHeadline: true },
];

const BESIDE_FLOOR: readonly Subject[] = [
  { work: "geluCat", packageName: "gelu-cat", groups: /^gelu-cat$/ },
  { work: "gdnVerify", packageName: "gdn-verify", groups: /^verify/ },
  { work: "swigluMxfp8, both directions", packageName: "swiglu-mxfp8", groups: /large/ },
  { work: "pagedAttention, decoding", packageName: "paged-attention", groups: /^decode/ },
  { work: "floatGemm in FP8, decoding", packageName: "float-gemm", groups: /^block FP8, few/ },
  { work: "w4a16Gemm, decoding", packageName: "w4a16-gemm", groups: /few rows$/ },
  { work: "moeExperts, decoding", packageName: "moe", groups: /decoding$/ },
];

/** Beside the floor, or at each shape beside the fastest library. */
function compare({ work, packageName, groups, isHeadline = false }: Subject, isFloor: boolean): Comparison {
  const [{ rows: all, versions }] = resultsOf(packageName);
  const rows = all.filter(({ group }) => groups.test(group));
  const rivals = rows.map(({ peers, group }) => {
    const timed = Object.entries(peers).filter(([name]) => isFloor === (name === "floor"));
    if (timed.length === 0) throw new Error(`${packageName}'s recording has no peer for "${group}".`);
    return timed.sort((a, b) => a[1] - b[1])[0];
  });
  const ours = geometricMean(rows.map((it) => it.microseconds));
  const theirs = geometricMean(rivals.map(([, time]) => time));
  const peer = showPeers([...new Set(rivals.map(([name]) => name))].sort(), versions);
  return { work, peer, isFloor, ours, theirs, ratio: Number((theirs / ours).toFixed(2)), isHeadline };
}

/** Those beside libraries come first, and of each kind the best. */
export function comparisons(): Comparison[] {
  const ranked = (subjects: readonly Subject[], isFloor: boolean): Comparison[] =>
    subjects.map((it) => compare(it, isFloor)).sort((a, b) => b.ratio - a.ratio);
  return [...ranked(BESIDE_LIBRARIES, false), ...ranked(BESIDE_FLOOR, true)];
}
