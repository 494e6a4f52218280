// A whole descent in one launch, by one thread block, for steps too small to repay a launch each.
// If ORDERED, step k takes the mean over batch k of `order`; otherwise the sum over all the rows,
// which stay in the multiprocessor's cache.
#include "dense_sums.cuh"
#include "update.cuh"

// w and the sums live in shared memory where they fit beside the teams' sums.
constexpr bool NEARBY = SPAN <= 512;

extern "C" __global__ void __launch_bounds__(MAX_THREADS, 1) dense_steps(
    const Stored* __restrict__ X, i64 pitch, i64 columns, const Target* __restrict__ y,
    const Target* __restrict__ weights, const i64* __restrict__ order, i64 count, i64 batch_size,
    const double* __restrict__ parameters, double* far_sums, i64 step_count, double* far_w,
    const double* __restrict__ steps, const double* __restrict__ center,
    const double* __restrict__ scale, double l1, double l2, i64 intercept, double* values,
    double* iterates) {
  __shared__ double near_w[NEARBY ? SPAN + 1 : 1], near_sums[NEARBY ? SPAN + 2 : 1];
  double* w = NEARBY ? near_w : far_w;
  double* sums = NEARBY ? near_sums : far_sums;
  if (NEARBY)
    for (int j = threadIdx.x; j <= columns; j += blockDim.x) w[j] = far_w[j];
  __syncthreads();

  const Rule rule = {center, scale, l1, l2, intercept != 0, !ORDERED};
  for (i64 k = 0; k < step_count; ++k) {
    Rows rows = {X, pitch, int(columns), y, weights, order, count, nullptr};
    if (ORDERED) {
      const i64 left = count - k * batch_size;
      rows.order += k * batch_size;
      rows.count = left < batch_size ? left : batch_size;
    }
    sum_rows(rows, w, parameters, sums);
    __syncthreads();
    const double share = ORDERED ? 1.0 / rows.count : 1.0;
    apply_rule(rule, sums, share, steps[k], columns, w, values + k, iterates);
    __syncthreads();
  }
  if (NEARBY)
    for (int j = threadIdx.x; j <= columns; j += blockDim.x) far_w[j] = w[j];
}
