// Between the two products of a sum for many models: replace each score by its weighted slope. A
// thread block takes a few rows at a time, so that their second reading comes from the cache:
//
//   1. For softmax, some lanes share each row, and find its top score and its sums of odds.
//   2. `span` neighbouring threads take neighbouring models, each for up to DEPTH rows. They add to
//      their own line of the zeroed `partials`: every model's sum of slopes, and then of losses.
//
// Types: Real (scores), Target (y and weights).
// Constants: MODE (LOSS or SOFTMAX), THREADS, DEPTH, TF32 (a score comes in two parts, half a line
// apart, and slopes are rounded as the next product needs them).
#include "models.cuh"

// To the nearest, whichever way cuBLAS would have gone. The carry would turn a NaN into 0.
__device__ __forceinline__ float as_tf32(float x) {
  return x == x ? __uint_as_float((__float_as_uint(x) + 0x1000u) & 0xffffe000u) : x;
}

// The rows are those of the targets from `start` on. `intercepts` may be null.
extern "C" __global__ void __launch_bounds__(THREADS) many_factors(
    Real* scores, i64 pitch, i64 start, i64 count, i64 models, i64 span,
    const Real* __restrict__ intercepts, const i64* __restrict__ addresses,
    const double* __restrict__ parameters, double* partials) {
  __shared__ Real tops[THREADS], rights[THREADS], others[THREADS];
  const int across = int(span), slices = THREADS / across, slice = threadIdx.x / across;
  const int rows = across < DEPTH ? THREADS : DEPTH * slices, lanes = THREADS / rows;
  double* const sums = partials + thread_in_grid() / (across < WARP ? WARP : across) * 2 * models;
  const auto score = [&](i64 row, i64 k) {
    const Real* const at = scores + row * pitch + k;
    return (TF32 ? at[0] + at[pitch / 2] : at[0]) + (intercepts ? intercepts[k] : Real(0));
  };

  for (i64 first = i64(blockIdx.x) * rows; first < count; first += i64(gridDim.x) * rows) {
    if constexpr (MODE == SOFTMAX) {
      const int r = threadIdx.x / lanes, lane = threadIdx.x % lanes;
      const i64 row = first + r < count ? first + r : count - 1;
      const Real y = target_of<Real>(addresses, 0, start + row).y;
      Real top = score(row, 0), right = 0, rest = 0;
      for (i64 k = lane; k < models; k += lanes) top = larger(score(row, k), top);
      for (int distance = lanes / 2; distance > 0; distance /= 2)
        top = larger(__shfl_xor_sync(ALL_LANES, top, distance), top);
      for (i64 k = lane; k < models; k += lanes) {
        const Real odds = exp(score(row, k) - top);
        right += Real(k) == y ? odds : Real(0), rest += Real(k) == y ? Real(0) : odds;
      }
      right = lane_sum(right, lanes), rest = lane_sum(rest, lanes);
      if (lane == 0) tops[r] = top, rights[r] = right, others[r] = rest;
      __syncthreads();
    }

    for (i64 k = threadIdx.x % across; k - threadIdx.x % across < models; k += across) {
      double slopes = 0, values = 0;
      for (int r = slice; r < rows && first + r < count && k < models; r += slices) {
        const auto target = target_of<Real>(addresses, MODE == SOFTMAX ? 0 : k, start + first + r);
        const Real z = score(first + r, k);
        Terms<Real> terms;
        if constexpr (MODE == SOFTMAX)
          terms = class_terms(k, z - tops[r], exp(z - tops[r]), rights[r], others[r], target);
        else
          terms = model_terms(z, target, parameters);
        if constexpr (TF32) terms.slope = as_tf32(terms.slope);
        scores[(first + r) * pitch + k] = terms.slope;
        slopes += terms.slope, values += terms.value;
      }
      for (int distance = across; distance < WARP; distance *= 2) {
        slopes += __shfl_xor_sync(ALL_LANES, slopes, distance);
        values += __shfl_xor_sync(ALL_LANES, values, distance);
      }
      if (k < models && threadIdx.x % WARP < across) sums[k] += slopes, sums[models + k] += values;
    }
    if constexpr (MODE == SOFTMAX) __syncthreads();
  }
}
