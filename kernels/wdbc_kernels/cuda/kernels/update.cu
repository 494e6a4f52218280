// Step number `index` of a descent whose sums come from other launches. One thread block.
#include "update.cuh"

extern "C" __global__ void update(
    const double* sums, double share, i64 penalised, i64 index, i64 columns, double* w,
    const double* steps, const double* center, const double* scale, double l1, double l2,
    i64 intercept, double* values, double* iterates) {
  const Rule rule = {center, scale, l1, l2, intercept != 0, penalised != 0};
  apply_rule(rule, sums, share, steps[index], columns, w, values + index, iterates);
}
