// Random numbers that are a hash of their position, and so the same on every run and every card.
#include "common.cuh"

__device__ __forceinline__ u64 scrambled(i64 position) {  // SplitMix64's
  u64 bits = (u64(position) + 1) * 0x9e3779b97f4a7c15ull;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ull;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebull;
  return bits ^ (bits >> 31);
}

// One row from each of `count` equal runs of the `total`.
extern "C" __global__ void draw_rows(i64 total, i64 count, i64* __restrict__ rows) {
  const i64 whole = total / count, rest = total % count;
  for (i64 at = thread_in_grid(); at < count; at += threads_in_grid()) {
    const i64 first = at * whole + at * rest / count;
    const i64 end = (at + 1) * whole + (at + 1) * rest / count;
    rows[at] = first + i64(scrambled(at) % u64(end - first));
  }
}

