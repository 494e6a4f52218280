// Products with a row-major X of any width, which need no loss.
//
// Types: Stored (X), Real (scores).
#include "common.cuh"

// `lanes` neighbouring lanes share a row.
extern "C" __global__ void dense_scores(
    const Stored* __restrict__ X, i64 pitch, i64 columns, const i64* __restrict__ order, i64 count,
    i64 lanes, const double* __restrict__ w, Real* __restrict__ scores) {
  const int lane = threadIdx.x % int(lanes), team = threadIdx.x / int(lanes);
  const int teams = blockDim.x / int(lanes);
  for (i64 first = i64(blockIdx.x) * teams; first < count; first += i64(gridDim.x) * teams) {
    const i64 i = first + team;
    Real score = 0;
    if (i < count) {
      const Stored* x = X + row_at(order, i) * pitch;
#pragma unroll 4
      for (i64 j = lane; j < columns; j += lanes) score += Real(x[j]) * Real(w[j]);
    }
    score = lane_sum(score, lanes);
    if (i < count && lane == 0) scores[i] = score + Real(w[columns]);
  }
}

// Sums of factor * x, or with a center of factor * (x - center)^2. A thread takes one column of
// every slices-th row, so that neighbours read neighbouring entries whatever the width.
extern "C" __global__ void dense_column_sums(
    const Stored* __restrict__ X, i64 pitch, i64 columns, const i64* __restrict__ order, i64 count,
    const double* __restrict__ factors, const double* __restrict__ center, i64 slices,
    double* __restrict__ partials) {
  for (i64 cell = thread_in_grid(); cell < slices * columns; cell += threads_in_grid()) {
    const i64 j = cell % columns;
    const double middle = center ? center[j] : 0;
    double sum = 0;
#pragma unroll 4
    for (i64 i = cell / columns; i < count; i += slices) {
      const double x = double(X[row_at(order, i) * pitch + j]) - middle;
      sum += factors[i] * (center ? x * x : x);
    }
    partials[cell] = sum;
  }
}

// (x - center, 1) times the root of sign * curvature; 0 where that is negative.
extern "C" __global__ void rooted_rows(
    const Stored* __restrict__ X, i64 pitch, i64 columns, i64 count,
    const double* __restrict__ curvatures, double sign, const double* __restrict__ center,
    double* __restrict__ rows) {
  const int lane = threadIdx.x % WARP;
  for (i64 i = thread_in_grid() / WARP; i < count; i += threads_in_grid() / WARP) {
    const double curvature = sign * curvatures[i], root = curvature < 0 ? 0 : sqrt(curvature);
    for (i64 j = lane; j <= columns; j += WARP)
      rows[i * (columns + 1) + j] = j < columns ? root * (double(X[i * pitch + j]) - center[j]) : root;
  }
}
