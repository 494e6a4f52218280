// The fused pass: each thread block writes its own sums, and a second launch adds them.
#include "dense_sums.cuh"

extern "C" __global__ void __launch_bounds__(MAX_THREADS, 512 / MAX_THREADS) dense_pass(
    const Stored* __restrict__ X, i64 pitch, i64 columns, const Target* __restrict__ y,
    const Target* __restrict__ weights, const i64* __restrict__ order, i64 count,
    const double* __restrict__ w, const double* __restrict__ parameters, double* carried,
    double* __restrict__ partials) {
  const Rows rows = {X, pitch, int(columns), y, weights, order, count, carried};
  sum_rows(rows, w, parameters, partials + blockIdx.x * (columns + 2));
}
