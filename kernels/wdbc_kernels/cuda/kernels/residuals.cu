// The sums of `Block.residual_sums`, in pairs of doubles that have twice their digits.
//
// Types: Stored (X), Target (y and weights).
#include "common.cuh"

struct Pair {
  double high, low;
};

// The intrinsics stop the compiler from fusing a product with the next sum.
__device__ __forceinline__ Pair exact_sum(double a, double b) {
  const double added = __dadd_rn(a, b), taken = added - a;
  return {added, (a - (added - taken)) + (b - taken)};
}

__device__ __forceinline__ Pair operator+(Pair a, Pair b) {
  const Pair sum = exact_sum(a.high, b.high);
  return exact_sum(sum.high, sum.low + (a.low + b.low));
}

__device__ __forceinline__ Pair operator*(Pair a, Pair b) {
  const double product = __dmul_rn(a.high, b.high);
  return {product, fma(a.high, b.high, -product) + (a.high * b.low + a.low * b.high)};
}

// Each row's residual, and that times its weight. `lanes` neighbouring lanes share a row.
extern "C" __global__ void row_residuals(
    const Stored* __restrict__ X, i64 pitch, i64 columns, i64 count, i64 lanes,
    const Target* __restrict__ y, const Target* __restrict__ weights, const double* __restrict__ w,
    double* __restrict__ residuals) {
  const int lane = threadIdx.x % int(lanes), team = threadIdx.x / int(lanes);
  const int teams = blockDim.x / int(lanes);
  for (i64 first = i64(blockIdx.x) * teams; first < count; first += i64(gridDim.x) * teams) {
    const i64 i = first + team;
    Pair sum = {};
    if (i < count)
      for (i64 j = lane; j < columns; j += lanes)
        sum = sum + Pair{double(X[i * pitch + j]), 0} * Pair{-w[j], 0};
    for (int distance = int(lanes) / 2; distance > 0; distance /= 2) {
      const double high = __shfl_xor_sync(ALL_LANES, sum.high, distance);
      sum = sum + Pair{high, __shfl_xor_sync(ALL_LANES, sum.low, distance)};
    }
    if (i < count && lane == 0) {
      const double weight = weights ? weights[i] : 1;
      const Pair residual = weight == 0 ? Pair{} : sum + exact_sum(y[i], -w[columns]);
      reinterpret_cast<Pair*>(residuals)[2 * i] = residual;
      reinterpret_cast<Pair*>(residuals)[2 * i + 1] = residual * Pair{weight, 0};
    }
  }
}

// Adds to `partials`. A thread takes one of the columns + 2 sums, over every slices-th row.
extern "C" __global__ void residual_products(
    const Stored* __restrict__ X, i64 pitch, i64 columns, i64 count,
    const double* __restrict__ residuals, i64 slices, double* partials) {
  const Pair* of_row = reinterpret_cast<const Pair*>(residuals);
  for (i64 cell = thread_in_grid(); cell < slices * (columns + 2); cell += threads_in_grid()) {
    const i64 j = cell % (columns + 2);
    Pair sum = reinterpret_cast<Pair*>(partials)[cell];
    for (i64 i = cell / (columns + 2); i < count; i += slices) {
      const Pair x = j > columns ? of_row[2 * i] : Pair{j < columns ? double(X[i * pitch + j]) : 1, 0};
      sum = sum + x * of_row[2 * i + 1];
    }
    reinterpret_cast<Pair*>(partials)[cell] = sum;
  }
}

extern "C" __global__ void add_pairs(
    const double* __restrict__ partials, i64 slices, i64 width, double* __restrict__ sums) {
  for (i64 j = thread_in_grid(); j < width; j += threads_in_grid()) {
    Pair sum = {};
    for (i64 slice = 0; slice < slices; ++slice)
      sum = sum + reinterpret_cast<const Pair*>(partials)[slice * width + j];
    reinterpret_cast<Pair*>(sums)[j] = sum;
  }
}
