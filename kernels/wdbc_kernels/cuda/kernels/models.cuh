// What the kernels for many models share. Only with MODE = LOSS is there a loss.cuh.
#include "common.cuh"
#include "terms.cuh"

enum { SCORES, FACTORS, LOSS, SOFTMAX };

template <typename T>
struct RowTarget {
  T y, weight;
};

template <typename T>
__device__ __forceinline__ T larger(T a, T b) { return a > b ? a : b; }

// `addresses` has two for each model: those of its y, and of its weights or 0. Classes share two.
template <typename T>
__device__ __forceinline__ RowTarget<T> target_of(const i64* addresses, i64 model, i64 row) {
  const Target* y = reinterpret_cast<const Target*>(addresses[2 * model]);
  const Target* weights = reinterpret_cast<const Target*>(addresses[2 * model + 1]);
  return {T(y[row]), weights ? T(weights[row]) : T(1)};
}

template <typename T>
__device__ __forceinline__ Terms<T> model_terms(T z, RowTarget<T> target, const double* parameters) {
  return weighted_terms<T>(z, target.y, target.weight, parameters);
}

// One class's part of a row's softmax loss; see losses/softmax.py. Its score is `below` the top
// one, with `odds` = exp(below). `right` and `others` are the odds of the true class and the rest.
template <typename T>
__device__ __forceinline__ Terms<T> class_terms(
    i64 k, T below, T odds, T right, T others, RowTarget<T> target) {
  if (target.weight == 0) return {0, 0, 0};
  const bool is_true = T(k) == target.y;
  const T value = is_true ? log1p(others + (right - 1)) - below : T(0);
  return {target.weight * value, target.weight * ((is_true ? -others : odds) / (others + right)), 0};
}
