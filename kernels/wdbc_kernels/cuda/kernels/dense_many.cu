// Up to MODELS models from one read of X. A thread block brings a tile of ROWS rows into shared
// memory with coalesced loads, and then:
//
//   1. PARTS threads share a row. Each keeps a part of every model's score in registers.
//   2. A thread for each row and model adds the parts, and computes that loss, once.
//   3. A thread keeps COLUMNS columns of every model's gradient in registers, and adds to them.
//
// `carried` has a number for each row and model. SCORES stops after step 1, and writes there.
// FACTORS starts at step 3, with slopes from there. LOSS and SOFTMAX take it, unless it is null,
// as the other columns' part of the scores, and replace that by the slopes.
//
// Types: Stored (X), Kept (the tile), Real (arithmetic), Target (y and weights).
// Constants: MODE, MODELS, ROWS, THREADS, SPAN (threads across a row), COLUMNS.
#include "models.cuh"

constexpr int PARTS = THREADS / ROWS, SLICES = THREADS / SPAN;
constexpr int GROUPS = ROWS < WARP ? THREADS / WARP : PARTS;  // parts that shuffles cannot add
constexpr int OWNED = (MODELS + PARTS - 1) / PARTS;           // models of a thread in step 2
constexpr int WIDTH = SPAN * COLUMNS + 1;  // odd, so that a column's entries lie in different banks
static_assert(ROWS % SLICES == 0 && MODELS % 4 == 0, "whole rounds of rows, and whole loads");

struct alignas(16) Line {
  Real of[MODELS];
};

// For the thread that has the first of `count` values, `stride` threads apart: their sum.
__device__ __forceinline__ double sum_of_threads(double value, int count, int stride, bool first) {
  __shared__ double values[THREADS];
  values[threadIdx.x] = value;
  __syncthreads();
  if (first)
    for (int other = 1; other < count; ++other) value += values[threadIdx.x + other * stride];
  __syncthreads();
  return value;
}

// W has a line of MODELS for each column, and one of intercepts.
extern "C" __global__ void __launch_bounds__(THREADS, 1) dense_many(
    const Stored* __restrict__ X, i64 pitch, i64 columns, i64 count, i64 models,
    const Real* __restrict__ W, const i64* __restrict__ addresses,
    const double* __restrict__ parameters, double* carried, i64 adds,
    double* __restrict__ partials) {
  __shared__ Kept tile[ROWS][WIDTH];
  __shared__ Real parts[GROUPS][MODELS][ROWS];
  __shared__ Line slopes[ROWS];
  const int row = threadIdx.x % ROWS, part = threadIdx.x / ROWS;
  const int column = threadIdx.x % SPAN, slice = threadIdx.x / SPAN;
  Real gradient[COLUMNS][MODELS] = {};
  double slope_sums[OWNED] = {}, value_sums[OWNED] = {};

  for (i64 first = i64(blockIdx.x) * ROWS; first < count; first += i64(gridDim.x) * ROWS) {
    const bool present = first + row < count;
#pragma unroll
    for (int round = 0; round < ROWS / SLICES; ++round)
#pragma unroll
      for (int slot = 0; slot < COLUMNS; ++slot) {
        const int r = round * SLICES + slice, j = slot * SPAN + column;
        const bool inside = first + r < count && j < columns;
        tile[r][j] = inside ? Kept(X[(first + r) * pitch + j]) : Kept(0);
      }
    __syncthreads();

    if constexpr (MODE != FACTORS) {
      Real scores[MODELS] = {};
#pragma unroll 2
      for (int j = part; j < columns; j += PARTS) {
        const Real x = tile[row][j];
        const Line line = reinterpret_cast<const Line*>(W)[j];
#pragma unroll
        for (int k = 0; k < MODELS; ++k) scores[k] += x * line.of[k];
      }
#pragma unroll
      for (int k = 0; k < MODELS; ++k) {
#pragma unroll
        for (int distance = ROWS; distance < WARP; distance *= 2)
          scores[k] += __shfl_xor_sync(ALL_LANES, scores[k], distance);
        if (part % (PARTS / GROUPS) == 0) parts[part / (PARTS / GROUPS)][k][row] = scores[k];
      }
      __syncthreads();
    }

    double* const line = carried ? carried + (first + row) * models : nullptr;
    Real own[OWNED] = {};  // scores, and then slopes
#pragma unroll
    for (int at = 0; at < OWNED; ++at) {
      const int k = at * PARTS + part;
      if (!present || k >= models) continue;
      if constexpr (MODE != FACTORS) {
#pragma unroll
        for (int group = 0; group < GROUPS; ++group) own[at] += parts[group][k][row];
        own[at] += W[columns * MODELS + k];
      }
      if (adds) own[at] += Real(line[k]);
      if constexpr (MODE == SCORES) line[k] = own[at];
      if constexpr (MODE == SOFTMAX) parts[0][k][row] = own[at];
    }
    if constexpr (MODE == SOFTMAX) {
      __syncthreads();
      Real top = parts[0][0][row];
      for (int k = 1; k < models; ++k) top = larger(parts[0][k][row], top);
#pragma unroll
      for (int at = 0; at < OWNED; ++at)
        if (at * PARTS + part < models) parts[1][at * PARTS + part][row] = exp(own[at] -= top);
      __syncthreads();
    }
    if constexpr (MODE != SCORES) {
#pragma unroll
      for (int at = 0; at < OWNED; ++at) {
        const int k = at * PARTS + part;
        if (MODE != FACTORS && present && k < models) {
          const auto target = target_of<Real>(addresses, MODE == SOFTMAX ? 0 : k, first + row);
          Terms<Real> terms = {};
          if constexpr (MODE == SOFTMAX) {
            Real others = 0, right = 0;
            for (int other = 0; other < models; ++other)
              (Real(other) == target.y ? right : others) += parts[1][other][row];
            terms = class_terms(k, own[at], parts[1][k][row], right, others, target);
          } else {
            terms = model_terms(own[at], target, parameters);
          }
          own[at] = terms.slope;
          slope_sums[at] += terms.slope, value_sums[at] += terms.value;
          if (line) line[k] = terms.slope;
        }
        if (k < MODELS) slopes[row].of[k] = present && k < models ? own[at] : Real(0);
      }
      __syncthreads();

#pragma unroll 2
      for (int r = slice; r < ROWS; r += SLICES) {
        const Line factors = slopes[r];
#pragma unroll
        for (int slot = 0; slot < COLUMNS; ++slot) {
          const Real x = tile[r][slot * SPAN + column];
#pragma unroll
          for (int k = 0; k < MODELS; ++k) gradient[slot][k] += x * factors.of[k];
        }
      }
    }
    __syncthreads();
  }

  if constexpr (MODE != SCORES) {
    double* const sums = partials + blockIdx.x * (columns + 2) * models;
#pragma unroll
    for (int slot = 0; slot < COLUMNS; ++slot)
#pragma unroll
      for (int k = 0; k < MODELS; ++k) {
        const int j = slot * SPAN + column;
        double sum = gradient[slot][k];
        if constexpr (SLICES > 1) sum = sum_of_threads(sum, SLICES, SPAN, slice == 0);
        if (slice == 0 && j < columns && k < models) sums[j * models + k] = sum;
      }
#pragma unroll
    for (int at = 0; at < OWNED; ++at) {
      const int k = at * PARTS + part;
      const double slope = sum_of_threads(slope_sums[at], ROWS, 1, row == 0);
      const double value = sum_of_threads(value_sums[at], ROWS, 1, row == 0);
      if (row == 0 && k < models)
        sums[columns * models + k] = slope, sums[(columns + 1) * models + k] = value;
    }
  }
}
