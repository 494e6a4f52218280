// The middle of a sum for many models in two passes: replace each score by its weighted slope.
// Each warp also writes every model's sum of the slopes, and then of the loss.
//
// Types: Target (y and weights). Constants: MODE, which is LOSS or SOFTMAX.
#include "models.cuh"

extern "C" __global__ void many_factors(
    double* scores, i64 count, i64 models, const i64* __restrict__ addresses,
    const double* __restrict__ parameters, double* partials) {
  double* const sums = partials + thread_in_grid() / WARP * 2 * models;
  for (i64 first = i64(blockIdx.x) * blockDim.x; first < count; first += threads_in_grid()) {
    const i64 row = first + threadIdx.x;
    double* const line = scores + row * models;
    RowTarget<double> target = {};
    double top = 0, right = 0, others = 0;
    if (MODE == SOFTMAX && row < count) {
      target = target_of<double>(addresses, 0, row), top = line[0];
      for (i64 k = 1; k < models; ++k) top = line[k] > top ? line[k] : top;
      for (i64 k = 0; k < models; ++k) (double(k) == target.y ? right : others) += exp(line[k] - top);
    }
    for (i64 k = 0; k < models; ++k) {
      Terms<double> terms = {};
      if (row < count) {
        if constexpr (MODE == SOFTMAX)
          terms = class_terms(k, line[k] - top, exp(line[k] - top), right, others, target);
        else
          terms = model_terms(line[k], target_of<double>(addresses, k, row), parameters);
        line[k] = terms.slope;
      }
      const double slope = lane_sum(terms.slope, WARP), value = lane_sum(terms.value, WARP);
      if (threadIdx.x % WARP == 0) {
        const bool fresh = first < threads_in_grid();
        sums[k] = (fresh ? 0 : sums[k]) + slope;
        sums[models + k] = (fresh ? 0 : sums[models + k]) + value;
      }
    }
  }
}
