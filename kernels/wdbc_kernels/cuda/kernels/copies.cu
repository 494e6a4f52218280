// Copies into a contiguous row-major matrix.
//
// Types: Stored.
#include "common.cuh"

extern "C" __global__ void take_rows(
    const Stored* __restrict__ X, i64 pitch, i64 columns, const i64* __restrict__ rows, i64 count,
    Stored* __restrict__ taken) {
  for (i64 cell = thread_in_grid(); cell < count * columns; cell += threads_in_grid())
    taken[cell] = X[rows[cell / columns] * pitch + cell % columns];
}

// `piece` is `size` entries of a column-major matrix, from entry `first` on. The writes are
// scattered, but have only the upload to keep up with.
extern "C" __global__ void store_columns(
    const Stored* __restrict__ piece, i64 first, i64 size, i64 rows, i64 columns,
    Stored* __restrict__ X) {
  for (i64 at = thread_in_grid(); at < size; at += threads_in_grid())
    X[(first + at) % rows * columns + (first + at) / rows] = piece[at];
}
