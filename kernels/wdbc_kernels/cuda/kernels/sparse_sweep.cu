// Stochastic descent over CSR rows, by one thread block. A step costs its rows' entries.
//
// Penalties touch every column at every step, so they are applied late. If column j was last used
// by step m, then after t steps
//
//   w[j] = scale(t) * shrink(u[j], clock[t].shrinkage - clock[m].shrinkage),
//
// where scale is the product of the L2 decays. The sum of these values over t comes from the
// clock's other two running sums.
//
// Types: Stored (X), Index, Target (y and weights).
#include "common.cuh"
#include "terms.cuh"

// Differences of the running sums lose digits as the scale leaves 1, so then it starts again.
constexpr double SCALE_RANGE = 1e3;

struct Time {
  double shrinkage;         // sum of step * l1 / |scale|
  double scales;            // sum of scale
  double scaled_shrinkage;  // sum of scale * shrinkage
};

struct LateColumns {
  double* u;
  i64* last_used;
  Time* clock;
  double* iterates;  // or null

  __device__ double unscaled(i64 j, i64 now) const {
    return shrink(u[j], clock[now].shrinkage - clock[last_used[j]].shrinkage);
  }

  // The sum of w[j] after steps last_used[j] + 1 to `now`.
  __device__ double missed_iterates(i64 j, i64 now) const {
    const Time then = clock[last_used[j]];
    const double erased_at = fabs(u[j]) + then.shrinkage;
    i64 alive = now;  // the last time at which w[j] is not 0
    if (clock[now].shrinkage > erased_at) {
      alive = last_used[j];
      for (i64 erased = now; erased - alive > 1;) {
        const i64 middle = (alive + erased) / 2;
        (clock[middle].shrinkage > erased_at ? erased : alive) = middle;
      }
    }
    const double sum = erased_at * (clock[alive].scales - then.scales) -
                       (clock[alive].scaled_shrinkage - then.scaled_shrinkage);
    return u[j] < 0 ? -sum : sum;
  }

  __device__ double& catch_up(i64 j, i64 now) const {
    if (last_used[j] != now) {
      if (iterates) iterates[j] += missed_iterates(j, now);
      u[j] = unscaled(j, now);
      last_used[j] = now;
    }
    return u[j];
  }
};

// `last_used` and `clock` (step_count + 1 times) start as zeros; `slopes` has room for a batch.
extern "C" __global__ void __launch_bounds__(MAX_THREADS, 1) sparse_sweep(
    const Stored* __restrict__ entries, const Index* __restrict__ indices,
    const i64* __restrict__ starts, i64 columns, const Target* __restrict__ y,
    const Target* __restrict__ weights, const i64* __restrict__ order, i64 count, i64 batch_size,
    const double* __restrict__ parameters, i64* last_used, double* clock, double* slopes,
    i64 step_count, double* w, const double* __restrict__ steps, double l1, double l2,
    i64 has_intercept, double* values, double* iterates) {
  const LateColumns late = {w, last_used, reinterpret_cast<Time*>(clock), iterates};
  const int lane = threadIdx.x % WARP;
  double scale = 1, intercept = w[columns], intercepts = 0, met = 0;

  for (i64 k = 0; k < step_count; ++k) {
    const i64* batch = order + k * batch_size;
    const i64 size = count - k * batch_size < batch_size ? count - k * batch_size : batch_size;
    for (i64 i = threadIdx.x / WARP; i < size; i += blockDim.x / WARP) {  // a warp a row
      const i64 row = batch[i];
      double dot = 0;
      for (i64 at = starts[row] + lane; at < starts[row + 1]; at += WARP)
        dot += entries[at] * late.unscaled(indices[at], k);
      const double score = scale * lane_sum(dot, WARP) + intercept;
      if (lane == 0) {
        const double weight = weights ? weights[row] : 1;
        const auto terms = weighted_terms<double>(score, y[row], weight, parameters);
        slopes[i] = terms.slope;
        met += terms.value;
      }
    }
    __syncthreads();

    scale *= 1 - steps[k] * l2;
    if (fabs(scale) < 1 / SCALE_RANGE || fabs(scale) > SCALE_RANGE) {
      for (i64 j = threadIdx.x; j < columns; j += blockDim.x) late.catch_up(j, k) *= scale;
      __syncthreads();
      if (threadIdx.x == 0) late.clock[k] = {0, 0, 0};
      scale = 1;
    }
    if (threadIdx.x == 0) {
      const Time now = late.clock[k];
      const double shrinkage = now.shrinkage + steps[k] * l1 / fabs(scale);
      late.clock[k + 1] = {shrinkage, now.scales + scale, now.scaled_shrinkage + scale * shrinkage};
    }

    for (i64 i = 0; i < size; ++i) {  // rows take turns, because they may share columns
      const double move = steps[k] / size * slopes[i];
      for (i64 at = starts[batch[i]] + threadIdx.x; at < starts[batch[i] + 1]; at += blockDim.x)
        late.catch_up(indices[at], k) -= move / scale * entries[at];
      if (has_intercept) intercept -= move;
      __syncthreads();
    }
    intercepts += intercept;
  }

  for (i64 j = threadIdx.x; j < columns; j += blockDim.x) late.catch_up(j, step_count) *= scale;
  met = block_sum(met);
  if (threadIdx.x == 0) {
    w[columns] = intercept;
    values[0] = met;
    if (iterates) iterates[columns] += intercepts;
  }
}
