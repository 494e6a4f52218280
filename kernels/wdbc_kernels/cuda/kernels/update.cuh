// UpdateRule.apply, by one thread block.
#include "common.cuh"

struct Rule {
  const double* center;
  const double* scale;
  double l1, l2;
  bool intercept;
  bool penalised;  // whether a step's value counts the penalty
};

// `sums` holds the gradient, the sum of the slopes and the loss; the step uses `share` of the
// first two. The loss goes to `value`, and the new w is added to `iterates` unless that is null.
__device__ __forceinline__ void apply_rule(
    const Rule& rule, const double* sums, double share, double step, i64 columns, double* w,
    double* value, double* iterates) {
  const double slopes = share * sums[columns];
  double shift = 0, penalty = 0;
  for (i64 j = threadIdx.x; j < columns; j += blockDim.x) {
    const double old = w[j], size = step * rule.scale[j];
    const double direction = share * sums[j] - rule.center[j] * slopes + rule.l2 * old;
    const double moved = shrink(old - size * direction, size * rule.l1);
    shift += rule.center[j] * (moved - old);
    penalty += fabs(old) * (rule.l1 + 0.5 * rule.l2 * fabs(old));
    w[j] = moved;
    if (iterates) iterates[j] += moved;
  }
  const bool penalised = rule.penalised && (rule.l1 != 0 || rule.l2 != 0);
  if (penalised) {
    penalty = block_sum(penalty);
    __syncthreads();
  }
  if (rule.intercept) shift = block_sum(shift);
  if (threadIdx.x == 0) {
    if (rule.intercept) w[columns] -= step * slopes + shift;
    if (iterates) iterates[columns] += w[columns];
    *value = sums[columns + 1] + (penalised ? penalty : 0);
  }
}
