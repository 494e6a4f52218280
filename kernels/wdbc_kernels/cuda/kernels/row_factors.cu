// The middle of a sum in two passes: replace each score by its row's weighted slope or curvature.
// Each thread block also writes its sum of these factors, and of the loss.
//
// Types: Target (y and weights).
#include "common.cuh"
#include "terms.cuh"

extern "C" __global__ void row_factors(
    double* scores, const Target* __restrict__ y, const Target* __restrict__ weights,
    const i64* __restrict__ order, i64 count, const double* __restrict__ parameters,
    i64 curvature, double* __restrict__ partials) {
  double factors = 0, values = 0;
  for (i64 i = thread_in_grid(); i < count; i += threads_in_grid()) {
    const i64 row = row_at(order, i);
    const double weight = weights ? weights[row] : 1;
    const auto terms = weighted_terms<double>(scores[i], y[row], weight, parameters);
    scores[i] = curvature ? terms.curvature : terms.slope;
    factors += scores[i];
    values += terms.value;
  }
  factors = block_sum(factors);
  __syncthreads();
  values = block_sum(values);
  if (threadIdx.x == 0) partials[2 * blockIdx.x] = factors, partials[2 * blockIdx.x + 1] = values;
}
