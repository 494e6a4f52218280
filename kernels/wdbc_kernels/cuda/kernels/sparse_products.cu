// Products with a sparse X. Scattering a row into the gradient would need atomics, whose order
// varies, so X is kept by columns too and both products gather. Long columns are cut into
// segments, so that one common feature does not hold up the rest.
//
// Category codes are runs too: without entries, which are all 1, and in their rows without starts.
//
// Types: Stored (X), Index.
#include "common.cuh"

struct Runs {
  const Stored* entries;
  const Index* indices;  // -1 is a row without a level
  const i64* starts;
  i64 length;

  __device__ i64 start(i64 run) const { return starts ? starts[run] : run * length; }
  __device__ double entry(i64 at) const { return entries ? entries[at] : 1; }
};

// Each run of entries (a row, or a segment of a column) times `vector`, plus *offset unless that
// is null. With `squared`, the entries are squared first. `lanes` neighbouring lanes share a run.
extern "C" __global__ void sparse_dots(
    const Stored* __restrict__ entries, const Index* __restrict__ indices,
    const i64* __restrict__ starts, i64 length, i64 count, i64 lanes,
    const double* __restrict__ vector, const double* __restrict__ offset, i64 squared,
    double* __restrict__ dots) {
  const Runs runs = {entries, indices, starts, length};
  const int lane = threadIdx.x % int(lanes), team = threadIdx.x / int(lanes);
  const int teams = blockDim.x / int(lanes);
  for (i64 first = i64(blockIdx.x) * teams; first < count; first += i64(gridDim.x) * teams) {
    const i64 run = first + team;
    double dot = 0;
    if (run < count) {
      for (i64 at = runs.start(run) + lane, end = runs.start(run + 1); at < end; at += lanes) {
        const double x = runs.entry(at);
        if (indices[at] >= 0) dot += (squared ? x * x : x) * vector[indices[at]];
      }
    }
    dot = lane_sum(dot, lanes);
    if (run < count && lane == 0) dots[run] = offset ? dot + *offset : dot;
  }
}

// The same for `models` vectors, which lie side by side in lines `pitch` apart. Neighbouring
// threads take one run for neighbouring models, so that a single load brings them all an entry.
extern "C" __global__ void sparse_many(
    const Stored* __restrict__ entries, const Index* __restrict__ indices,
    const i64* __restrict__ starts, i64 length, i64 count, i64 models,
    const double* __restrict__ lines, i64 pitch, const double* __restrict__ offsets,
    double* __restrict__ dots) {
  const Runs runs = {entries, indices, starts, length};
  for (i64 cell = thread_in_grid(); cell < count * models; cell += threads_in_grid()) {
    const i64 run = cell / models, k = cell % models;
    double dot = 0;
#pragma unroll 4
    for (i64 at = runs.start(run), end = runs.start(run + 1); at < end; ++at)
      if (indices[at] >= 0) dot += runs.entry(at) * lines[indices[at] * pitch + k];
    dots[cell] = offsets ? dot + offsets[k] : dot;
  }
}

// Each column's sums for each model. After them come the sums of a count x width matrix of
// `partials`, so that one launch ends a pass.
extern "C" __global__ void add_segments(
    const double* __restrict__ dots, const i64* __restrict__ first_segments, i64 columns,
    i64 models, const double* __restrict__ partials, i64 count, i64 width,
    double* __restrict__ sums) {
  for (i64 cell = thread_in_grid(); cell < columns * models; cell += threads_in_grid()) {
    const i64 j = cell / models;
    double sum = 0;
    for (i64 segment = first_segments[j]; segment < first_segments[j + 1]; ++segment)
      sum += dots[segment * models + cell % models];
    sums[cell] = sum;
  }
  for (i64 j = thread_in_grid() / WARP; j < width; j += threads_in_grid() / WARP) {
    double sum = 0;
    for (i64 row = threadIdx.x % WARP; row < count; row += WARP) sum += partials[row * width + j];
    sum = lane_sum(sum, WARP);
    if (threadIdx.x % WARP == 0) sums[columns * models + j] = sum;
  }
}

// Adds the upper triangle of curvature * x x^T to `slices` zeroed columns x columns matrices. A
// warp owns row j of one matrix, and visits every slices-th row of X that has an entry in column j.
extern "C" __global__ void sparse_hessian(
    const Stored* __restrict__ row_entries, const Index* __restrict__ row_indices,
    const i64* __restrict__ row_starts, i64 length, const Stored* __restrict__ column_entries,
    const Index* __restrict__ column_indices, const i64* __restrict__ segment_starts,
    const i64* __restrict__ first_segments, i64 columns, const double* __restrict__ curvatures,
    i64 slices, double* partials) {
  const Runs rows = {row_entries, row_indices, row_starts, length};
  const i64 warps = threads_in_grid() / WARP;
  for (i64 task = thread_in_grid() / WARP; task < slices * columns; task += warps) {
    const i64 j = task % columns, end = segment_starts[first_segments[j + 1]];
    double* sums = partials + task * columns;
    for (i64 at = segment_starts[first_segments[j]] + task / columns; at < end; at += slices) {
      const i64 row = column_indices[at];
      const double factor = curvatures[row] * (column_entries ? column_entries[at] : 1);
      for (i64 k = rows.start(row) + threadIdx.x % WARP; k < rows.start(row + 1); k += WARP)
        if (row_indices[k] >= j) sums[row_indices[k]] += factor * rows.entry(k);
      __syncwarp();  // the next row may give these columns to other lanes
    }
  }
}
