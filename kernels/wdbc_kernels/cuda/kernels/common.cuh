// Sums in a fixed order, which give the same bits on every run.
//
// source.py puts a file's types and constants in front of it, and pastes its includes: bare NVRTC
// has no headers. Launches are one-dimensional, in whole warps. Every number that the host passes
// is an i64 or a double. No thread leaves before a shuffle or a barrier that others reach.

using i64 = long long;
using u64 = unsigned long long;

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;

// A float16. Bare NVRTC has no such type.
struct Half {
  unsigned short bits;

  __device__ operator float() const {
    const unsigned rest = bits & 0x7fff, rebias = rest < 0x7c00 ? 112 : 224;  // or inf and NaN
    const float size = rest < 0x400 ? rest * 0x1p-24f : __uint_as_float((rest << 13) + (rebias << 23));
    return bits >> 15 ? -size : size;
  }
};

// A bfloat16: the upper half of a float32.
struct Bfloat {
  unsigned short bits;

  __device__ operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};

__device__ __forceinline__ i64 thread_in_grid() {
  return i64(blockIdx.x) * blockDim.x + threadIdx.x;
}

__device__ __forceinline__ i64 threads_in_grid() { return i64(gridDim.x) * blockDim.x; }

// The row that comes at this position; without an order, rows come as they are stored.
__device__ __forceinline__ i64 row_at(const i64* order, i64 position) {
  return order ? order[position] : position;
}

// The sum over each aligned group of `lanes` lanes (a power of two), given to all of them.
template <typename T>
__device__ __forceinline__ T lane_sum(T value, int lanes) {
  for (int distance = lanes / 2; distance > 0; distance /= 2)
    value += __shfl_xor_sync(ALL_LANES, value, distance);
  return value;
}

// The sum over the block, given to thread 0. Two calls need a barrier between them.
__device__ __forceinline__ double block_sum(double value) {
  __shared__ double of_warp[WARP];
  value = lane_sum(value, WARP);
  if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = value;
  __syncthreads();
  if (threadIdx.x == 0)
    for (unsigned warp = 1; warp < blockDim.x / WARP; ++warp) value += of_warp[warp];
  return value;
}

// Move x towards 0 by `amount`, and no further. NaN stays NaN.
__device__ __forceinline__ double shrink(double x, double amount) {
  return x - (x > amount ? amount : x < -amount ? -amount : x);
}
