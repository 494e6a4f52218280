// Column sums of a count x width matrix of partial sums. A second launch, not atomics, fixes the
// order of the additions. A thread block takes 32 columns, and its warps share the rows.
#include "common.cuh"

extern "C" __global__ void add_partials(
    const double* __restrict__ partials, i64 count, i64 width, double* __restrict__ sums) {
  __shared__ double of_warp[WARP][WARP];
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, warps = blockDim.x / WARP;
  const i64 column = i64(blockIdx.x) * WARP + lane;
  double sum = 0;
  if (column < width)
    for (i64 row = warp; row < count; row += warps) sum += partials[row * width + column];
  of_warp[warp][lane] = sum;
  __syncthreads();
  if (warp == 0 && column < width) {
    for (int other = 1; other < warps; ++other) sum += of_warp[other][lane];
    sums[column] = sum;
  }
}
