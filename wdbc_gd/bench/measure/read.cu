// A plain read of an array, as the limit for any pass over it.
//
// Threads stride over 16-byte vectors with four loads in flight. Each adds up its 32-bit words
// modulo 2^32, which costs next to nothing and lets the host check the read exactly.

__device__ __forceinline__ unsigned add_words(uint4 v) { return v.x + v.y + v.z + v.w; }

extern "C" __global__ void read_all(const unsigned* __restrict__ words, long long count,
                                    unsigned* __restrict__ sums) {
  const uint4* vectors = reinterpret_cast<const uint4*>(words);  // allocations are aligned
  const long long whole = count / 4;
  const long long stride = (long long)gridDim.x * blockDim.x;
  const long long thread = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  unsigned sum = 0;
  long long at = thread;
  for (; at + 3 * stride < whole; at += 4 * stride) {
    const uint4 a = vectors[at], b = vectors[at + stride];
    const uint4 c = vectors[at + 2 * stride], d = vectors[at + 3 * stride];
    sum += add_words(a) + add_words(b) + add_words(c) + add_words(d);
  }
  for (; at < whole; at += stride) sum += add_words(vectors[at]);
  if (4 * whole + thread < count) sum += words[4 * whole + thread];
  sums[thread] = sum;
}
