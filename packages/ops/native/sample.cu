// Sampling by Gumbel-max: the token is the luckiest, the one with the highest noisy score, of those that the filters
// keep. Every filter keeps a prefix of the order by score, so nothing needs sorting.
//
// `summarise` spreads a row over the device, a warp for each group of 256 tokens. `choose` gives a row one block, which
// reads the summaries and then only those groups whose top is high enough to matter.
#include <warpfuse/ptx/grid.cuh>

#include "sampling.cuh"

namespace warpfuse {
namespace {

constexpr int kGroupsPerBlock = 8, kThreads = 1024;

template <class T>
__global__ void __launch_bounds__(32 * kGroupsPerBlock) summarise(const __grid_constant__ SampleParams p) {
  const int group = blockIdx.y * kGroupsPerBlock + threadIdx.x / 32;
  ptx::enterGrid();
  if (group >= p.groups) return;
  const GroupShare<T> share(LogitRow<T>::logitsOf(p, blockIdx.x), group, p.vocabulary);
  const Adjustment adjustment = Adjustment::of(p, blockIdx.x);
  const LogitRow<T> row(p, blockIdx.x, adjustment);
  Key keys[kTokensPerLane];
  share.toKeys(row, keys);

  Summary summary{};
  for (Key key : keys) summary.top = max(summary.top, key);
  summary.top = largestInWarp(summary.top);
  if (!row.isGreedy() && !row.hasTopK() && scoreOf(summary.top) > -INFINITY) {
#pragma unroll
    for (Key key : keys) {
      if (key == 0) continue;
      summary.luckiest = max(summary.luckiest, row.noisy(key));
      summary.weight += row.weight(key, summary.top);
    }
    summary.luckiest = largestInWarp(summary.luckiest), summary.weight = warpSum(summary.weight);
  }
  if (threadIdx.x % 32 == 0) p.summaries[int64_t(blockIdx.x) * p.groups + group] = summary;
  if (group == 0 && threadIdx.x == 0) p.reportFaults(blockIdx.x);
}

__device__ Mass totalOfBlock(Mass mass) {
  __syncthreads();
  return blockReduce(mass, [](Mass it) {
    for (int apart = 16; apart > 0; apart /= 2) it += __shfl_xor_sync(~0u, it, apart);
    return it;
  });
}

// All threads call every method, and get the same result.
template <class T>
class Chooser {
 public:
  __device__ explicit Chooser(const LogitRow<T>& row)
      : row_(row), summaries_(row.p.summaries + int64_t(blockIdx.x) * row.p.groups) {
    forOwnGroups([&](const Summary& it) { ownTop_ = max(ownTop_, it.top); });
    top_ = largestInBlock(ownTop_);
  }

  __device__ int token() const {
    if (row_.isGreedy() || scoreOf(top_) == -INFINITY) return tokenOf(top_);
    if (!row_.hasTopK()) return amongAll();
    const int k = row_.settings.topK;
    const Key bound = boundOnKth(k);
    if (const int token = amongFew(k, bound); token >= 0) return token;
    const Key kth = kthKey(k, bound);
    return firstKept(luckiestFrom(kth), massFrom(kth));
  }

 private:
  template <class Visit>
  __device__ void forOwnGroups(Visit visit) const {
    for (int group = threadIdx.x; group < row_.p.groups; group += kThreads) visit(summaries_[group]);
  }

  // Hands each key from `least` up to some thread, in no fixed order.
  template <class Visit>
  __device__ void forKeysFrom(Key least, Visit visit) const {
    __shared__ uint16_t wanted[kThreads];
    __shared__ int count;
    for (int first = 0; first < row_.p.groups; first += kThreads) {
      if (threadIdx.x == 0) count = 0;
      __syncthreads();
      const int own = first + threadIdx.x;
      if (own < row_.p.groups && summaries_[own].top >= least) wanted[atomicAdd(&count, 1)] = own;
      __syncthreads();
      for (int i = threadIdx.x / 32; i < count; i += kThreads / 32) {
        Key keys[kTokensPerLane];
        GroupShare<T>(row_.logits, wanted[i], row_.p.vocabulary).toKeys(row_, keys);
#pragma unroll
        for (Key key : keys) {
          if (key >= least) visit(key);
        }
      }
      __syncthreads();
    }
  }

  __device__ Mass massFrom(Key least) const {
    Mass mass = 0;
    if (row_.settings.topP < 1) forKeysFrom(least, [&](Key key) { mass += massOf(row_.weight(key, top_)); });
    return totalOfBlock(mass);
  }

  __device__ Key luckiestFrom(Key least) const {
    Key luckiest = 0;
    forKeysFrom(least, [&](Key key) { luckiest = max(luckiest, row_.noisy(key)); });
    return largestInBlock(luckiest);
  }

  __device__ bool passesMinP(Key key) const { return !(row_.weight(key, top_) < row_.settings.minP); }

  __device__ bool passesTopP(Mass above, Mass total) const {
    return !(row_.settings.topP < 1) || float(above) < row_.settings.topP * float(total);
  }

  // If the filters drop the luckiest token, all that they keep lie above it, so the luckiest of those is tried next.
  // A try passes with the probability that the filters leave, and each failure raises that.
  __device__ int firstKept(Key luckiest, Mass total) const {
    while (luckiest != 0) {
      const Key key = row_.keyAt(tokenOf(luckiest));
      if (key >= top_ || (passesMinP(key) && passesTopP(massFrom(key + 1), total))) return tokenOf(key);
      luckiest = luckiestFrom(key + 1);
    }
    return tokenOf(top_);
  }

  __device__ int amongAll() const {
    Key luckiest = 0;
    Mass total = 0;
    forOwnGroups([&](const Summary& it) {
      luckiest = max(luckiest, it.luckiest);
      total += massOf(it.weight * row_.weight(it.top, top_));
    });
    luckiest = largestInBlock(luckiest);
    return firstKept(luckiest, totalOfBlock(total));
  }

  // At least k threads have a top above this, so the k-th key is above it too. It is found bit by bit, to the
  // precision of FP16, and usually lets few more than k tokens by.
  __device__ Key boundOnKth(int k) const {
    uint32_t bound = 0;
#pragma unroll 1
    for (uint32_t bit = 1u << 31; bit >= 1u << 13; bit >>= 1) {
      if (__syncthreads_count(uint32_t(ownTop_ >> 32) >= (bound | bit)) >= k) bound |= bit;
    }
    return Key(bound) << 32 | 1;
  }

  // With a thread for each token above the bound, which counts and weighs those above its own. -1 if they are too many.
  __device__ int amongFew(int k, Key bound) const {
    __shared__ ulonglong2 candidates[kThreads];  // A key and its mass.
    __shared__ int count;
    if (k > kThreads) return -1;
    if (threadIdx.x == 0) count = 0;
    // Masked tokens all tie at -Inf, and cannot win.
    forKeysFrom(max(bound, keyOf(-INFINITY, 0) + 1), [&](Key key) {
      const int place = atomicAdd(&count, 1);
      if (place < kThreads) candidates[place] = {key, massOf(row_.weight(key, top_))};
    });
    if (count > kThreads) return -1;

    const bool isCandidate = threadIdx.x < count;
    const ulonglong2 own = isCandidate ? candidates[threadIdx.x] : ulonglong2{};
    int rank = 0;
    Mass above = 0;
#pragma unroll 4
    for (int i = 0; i < (isCandidate ? count : 0); ++i) {
      const ulonglong2 other = candidates[i];
      if (other.x > own.x) ++rank, above += other.y;
    }
    const bool isInTopK = isCandidate && rank < k;
    const Mass total = totalOfBlock(isInTopK ? own.y : 0);
    const bool isKept = isInTopK && passesMinP(own.x) && passesTopP(above, total);
    const Key luckiest = largestInBlock(isKept ? row_.noisy(own.x) : 0);
    return tokenOf(luckiest != 0 ? luckiest : top_);
  }

  // A key with exactly k keys from it up, by radix selection of a byte at a time.
  __device__ Key kthKey(int k, Key bound) const {
    __shared__ int histogram[256];
    __shared__ int3 found;  // The byte, how many keys with it are still wanted, and how many there are.
    Key prefix = 0;
    for (int shift = 56; shift >= 0; shift -= 8) {
      if (threadIdx.x < 256) histogram[threadIdx.x] = 0;
      forKeysFrom(max(prefix, bound), [&](Key key) {
        if (const Key byte = (key - prefix) >> shift; byte < 256) atomicAdd(&histogram[byte], 1);
      });
      if (threadIdx.x < 256) {
        int above = 0;
        for (int byte = threadIdx.x + 1; byte < 256; ++byte) above += histogram[byte];
        const int own = histogram[threadIdx.x];
        if (above < k && k <= above + own) found = {int(threadIdx.x), k - above, own};
      }
      __syncthreads();
      prefix |= Key(found.x) << shift, k = found.y;
      if (k == found.z) break;
    }
    return max(prefix, bound);
  }

  const LogitRow<T>& row_;
  const Summary* summaries_;
  Key ownTop_ = 0, top_;
};

template <class T>
__global__ void __launch_bounds__(kThreads, 1) choose(const __grid_constant__ SampleParams p) {
  __shared__ Adjustment adjustment;  // A block this large has no registers to spare for it.
  ptx::enterGrid();
  const LogitRow<T> row(p, blockIdx.x, adjustment);
  if (threadIdx.x == 0) adjustment = Adjustment::of(p, blockIdx.x);
  __syncthreads();
  const int token = Chooser<T>(row).token();
  __syncthreads();
  if (threadIdx.x != 0) return;
  *p.out.at(blockIdx.x) = token;
  if (row.counts && p.isCounting) atomicAdd(row.counts + token * p.counts.strides[1], 1);
}

template <class T>
void addSampler(const std::string& dtype) {
  addKernel("sample.summarise." + dtype, summarise<T>, {32 * kGroupsPerBlock});
  addKernel("sample.choose." + dtype, choose<T>, {kThreads});
}

WARPFUSE_KERNELS() {
  addSampler<bfloat16>("bfloat16");
  addSampler<float16>("float16");
  addSampler<float>("float32");
}

}  // namespace
}  // namespace warpfuse
