// A peer's name with its version, where the recording has that.
export type Versions = Readonly<Record<string, string>>;

/** Each peer's key in a recording's versions. */
const OWN_KEYS: Record<string, string> = {
  cuBLAS: "nvidia-cublas",
  cuDNN: "cudnn",
  CUTLASS: "cutlass",
  "CUTLASS for sm_80": "cutlass",
  DeepGEMM: "deep-gemm",
  diffusers: "diffusers",
  FLA: "fla-core",
  "FlashAttention 3": "flash-attention",
  Triton: "triton",
  vLLM: "vllm",
};
const IN_VLLM = ["Machete", "Marlin"];
const TITLES: Record<string, string> = { floor: "the memory floor", flash: "FlashAttention 2" };

export const isPeerKey = (key: string): boolean => Object.values(OWN_KEYS).includes(key);

function withVersion(peer: string, versions: Versions): string {
  const version = versions[OWN_KEYS[peer]];
  if (!version) return TITLES[peer] ?? peer;
  if (peer === "FlashAttention 3") return `FlashAttention ${version}`;
  // cuDNN reports 9.19.0 as 91900.
  const parts =
    peer === "cuDNN" ? [-6, -4, -2].map((at) => +version.slice(at, at + 2 || undefined)) : version.split(".");
  return peer.replace(/^\S+/, `$& ${parts.slice(0, 3).join(".")}`);
}

/** Several are rivals, of which the fastest at each shape counts. */
export function showPeers(peers: readonly string[], versions: Versions = {}): string {
  const names = peers.map((it) => withVersion(it, versions)).join(" or ");
  return versions.vllm && peers.every((it) => IN_VLLM.includes(it)) ? `${names} of vLLM ${versions.vllm}` : names;
}
