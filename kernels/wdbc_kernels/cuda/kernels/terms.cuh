// A row's weighted value, slope and curvature. loss.cuh is printed from the loss's definition.
#include "loss.cuh"

template <typename T>
struct Terms {
  T value, slope, curvature;
};

template <typename T>
__device__ __forceinline__ Terms<T> weighted_terms(T z, T y, T weight, const double* parameters) {
  T value, slope, curvature;
  loss_terms(z, y, parameters, value, slope, curvature);
  if (weight == 0) return {0, 0, 0};  // even where the loss is inf
  return {weight * value, weight * slope, weight * curvature};
}
