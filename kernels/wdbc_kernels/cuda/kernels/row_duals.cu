// The rows' side of the certificate. The solvers' duals.py has the argument, and the same
// steps in NumPy. smooth.cuh is the loss whose slopes the duals start from.
//
// Types: Target (y and weights). Constants: SMOOTHED (whether the smooth is another loss).
#include "common.cuh"
#include "smooth.cuh"
#include "terms.cuh"

constexpr double EPSILON = 0x1p-52;
constexpr int RUNGS = 10;  // of the search for a witness, each 4 times as far as the last
constexpr double NEARLY = 0.5;  // of the way to theta

// Unlike fmin and fmax, these pass a NaN on.
__device__ __forceinline__ double least(double a, double b) { return a < b || a != a ? a : b; }
__device__ __forceinline__ double most(double a, double b) { return a > b || a != a ? a : b; }

// The row's term of the gap. A theta that no slope nears is cut back to the first witness's.
__device__ __forceinline__ double term_of(
    double z, double y, Terms<double> here, double width, const double* parameters, double& theta) {
  const double change = theta - here.slope, size = fabs(change);
  const double sign = change > 0 ? 1 : change < 0 ? -1 : change;
  double reach = here.curvature > 0 ? 1.125 * size / here.curvature : 2 * (width ? width : fabs(z - y));
  reach = sign * (most(reach, 2 * width) + 4 * EPSILON * fabs(z) + 1e-300);
  double first_term = 0, first_slope = 0;
#pragma unroll 1
  for (int rung = 0; rung < RUNGS; ++rung, reach *= 4) {
    const double a = z + reach, apart = a - z;
    const auto there = weighted_terms<double>(a, y, 1, parameters);
    const double rise = fabs(there.slope - here.slope), taken = least(size, rise);
    double height = here.value - there.value + there.slope * apart;
    height += 4 * EPSILON * (fabs(here.value) + fabs(there.value) + fabs(there.slope * apart));
    const double term = fmin(taken * fabs(apart), most(taken / rise * height, 0));
    if (sign * (there.slope - theta) >= 0) return term;
    if (rung == RUNGS - 1 && sign * (theta - there.slope) <= NEARLY * size && there.slope != first_slope) {
      theta = there.slope;
      return term;
    }
    if (rung == 0) {
      first_term = term, first_slope = there.slope;
      if (!(fabs(there.slope - theta) > 2 * EPSILON * fabs(theta))) break;
    }
  }
  theta = first_slope;
  return first_term;
}

// A row of `scores` has those of w, of the anchor, and of each step. `duals` gets the weighted
// duals. A block writes its sums of the terms, the slopes' sizes and the duals, and its longest move.
extern "C" __global__ void __launch_bounds__(256, 1) row_duals(
    const double* __restrict__ scores, i64 lines, i64 count, const Target* __restrict__ y,
    const Target* __restrict__ weights, const double* __restrict__ parameters,
    const double* __restrict__ smooth_parameters, double width, i64 whole,
    double* __restrict__ duals, double* __restrict__ partials) {
  __shared__ double moves[256];
  double sums[3] = {}, longest = 0;
  for (i64 i = thread_in_grid(); i < count; i += threads_in_grid()) {
    const double weight = weights ? weights[i] : 1, *line = scores + i * lines;
    duals[i] = 0;
    if (weight == 0) continue;
    const auto here = weighted_terms<double>(line[0], y[i], 1, parameters);
    auto rounded = here;
    if constexpr (SMOOTHED)
      smooth::loss_terms<double>(
          line[1], y[i], smooth_parameters, rounded.value, rounded.slope, rounded.curvature);
    double theta = rounded.slope, move = 0;
    for (i64 step = 2; step < lines; ++step) theta += rounded.curvature * line[step], move += line[step];
    sums[0] += weight * term_of(line[0], y[i], here, width, parameters, theta);
    sums[1] += weight * fabs(rounded.slope);
    sums[2] += duals[i] = weight * (whole ? theta : theta - rounded.slope);
    longest = most(fabs(move), longest);
  }
  moves[threadIdx.x] = longest;
#pragma unroll
  for (int at = 0; at < 3; ++at) {
    const double sum = block_sum(sums[at]);
    if (threadIdx.x == 0) partials[4 * blockIdx.x + at] = sum;
    __syncthreads();
  }
  if (threadIdx.x == 0) {
    for (unsigned other = 1; other < blockDim.x; ++other) longest = most(moves[other], longest);
    partials[4 * blockIdx.x + 3] = longest;
  }
}
