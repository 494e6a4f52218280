// Column sums of a count x width matrix of partial sums, and then of one more. A second launch, not
// atomics, fixes the order of the additions. A block takes 32 columns, and its warps share the rows.
#include "common.cuh"

extern "C" __global__ void add_partials(
    const double* __restrict__ partials, i64 count, i64 width, const double* __restrict__ more,
    i64 more_count, i64 more_width, double* __restrict__ sums) {
  __shared__ double of_warp[WARP][WARP];
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, warps = blockDim.x / WARP;
  const i64 column = i64(blockIdx.x) * WARP + lane;
  double sum = 0;
  if (column < width)
    for (i64 row = warp; row < count; row += warps) sum += partials[row * width + column];
  else if (column < width + more_width)
    for (i64 row = warp; row < more_count; row += warps) sum += more[row * more_width + column - width];
  of_warp[warp][lane] = sum;
  __syncthreads();
  if (warp == 0 && column < width + more_width) {
    for (int other = 1; other < warps; ++other) sum += of_warp[other][lane];
    sums[column] = sum;
  }
}
