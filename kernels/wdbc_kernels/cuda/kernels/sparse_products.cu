// Products with a sparse X. Scattering a row into the gradient would need atomics, whose order
// varies, so X is kept by columns too and both products gather. Long columns are cut into
// segments, so that one common feature does not hold up the rest.
//
// Types: Stored (X), Index.
#include "common.cuh"

// Each run of entries (a row, or a segment of a column) times `vector`, plus *offset unless that
// is null. With `squared`, the entries are squared first. `lanes` neighbouring lanes share a run.
extern "C" __global__ void sparse_dots(
    const Stored* __restrict__ entries, const Index* __restrict__ indices,
    const i64* __restrict__ starts, i64 runs, i64 lanes, const double* __restrict__ vector,
    const double* __restrict__ offset, i64 squared, double* __restrict__ dots) {
  const int lane = threadIdx.x % int(lanes), team = threadIdx.x / int(lanes);
  const int teams = blockDim.x / int(lanes);
  for (i64 first = i64(blockIdx.x) * teams; first < runs; first += i64(gridDim.x) * teams) {
    const i64 run = first + team;
    double dot = 0;
    if (run < runs) {
      for (i64 at = starts[run] + lane, end = starts[run + 1]; at < end; at += lanes) {
        const double x = entries[at];
        dot += (squared ? x * x : x) * vector[indices[at]];
      }
    }
    dot = lane_sum(dot, lanes);
    if (run < runs && lane == 0) dots[run] = offset ? dot + *offset : dot;
  }
}

extern "C" __global__ void add_segments(
    const double* __restrict__ dots, const i64* __restrict__ first_segments, i64 columns,
    double* __restrict__ sums) {
  for (i64 j = thread_in_grid(); j < columns; j += threads_in_grid()) {
    double sum = 0;
    for (i64 segment = first_segments[j]; segment < first_segments[j + 1]; ++segment)
      sum += dots[segment];
    sums[j] = sum;
  }
}

// Adds curvature * x x^T to `slices` zeroed columns x columns matrices. A warp owns row j of one
// matrix, and visits every slices-th row of X that has an entry in column j.
extern "C" __global__ void sparse_hessian(
    const Stored* __restrict__ row_entries, const Index* __restrict__ row_indices,
    const i64* __restrict__ row_starts, const Stored* __restrict__ column_entries,
    const Index* __restrict__ column_indices, const i64* __restrict__ segment_starts,
    const i64* __restrict__ first_segments, i64 columns, const double* __restrict__ curvatures,
    i64 slices, double* partials) {
  const i64 warps = threads_in_grid() / WARP;
  for (i64 task = thread_in_grid() / WARP; task < slices * columns; task += warps) {
    const i64 j = task % columns, end = segment_starts[first_segments[j + 1]];
    double* sums = partials + task * columns;
    for (i64 at = segment_starts[first_segments[j]] + task / columns; at < end; at += slices) {
      const i64 row = column_indices[at];
      const double factor = curvatures[row] * column_entries[at];
      for (i64 k = row_starts[row] + threadIdx.x % WARP; k < row_starts[row + 1]; k += WARP)
        sums[row_indices[k]] += factor * row_entries[k];
      __syncwarp();  // the next row may give these columns to other lanes
    }
  }
}
