// The upper triangle of the sum of curvature * v v^T, with v = (x - center, 1), in one read of X.
//
// A thread block centres a tile of rows into shared memory. A thread keeps OWNED patches of 4 x 4
// sums in registers. If there are few patches, SLICES threads share each, and take rows in turn.
// The patches are numbered down the columns: (0, 0), (0, 1), (1, 1), (0, 2) and so on.
//
// Types: Stored (X). Constants: THREADS, ROWS (of a tile), SIDE (patches along it).
#include "common.cuh"

constexpr int PATCHES = SIDE * (SIDE + 1) / 2, WIDTH = 4 * SIDE;
constexpr int OWNED = (PATCHES + THREADS - 1) / THREADS;
constexpr int SLICES = OWNED > 1 ? 1 : THREADS / PATCHES < ROWS ? THREADS / PATCHES : ROWS;

struct alignas(16) Four {
  double of[4];
};

extern "C" __global__ void __launch_bounds__(THREADS, 1) dense_gram(
    const Stored* __restrict__ X, i64 pitch, i64 columns, i64 count,
    const double* __restrict__ curvatures, const double* __restrict__ center,
    double* __restrict__ partials) {
  __shared__ Four tile[ROWS][SIDE];
  __shared__ double factors[ROWS], of_thread[THREADS];
  const int slice = OWNED > 1 ? 0 : threadIdx.x / PATCHES;
  const int own = OWNED > 1 ? threadIdx.x : threadIdx.x % PATCHES;
  int down[OWNED], across[OWNED];
#pragma unroll
  for (int at = 0; at < OWNED; ++at) {
    down[at] = own + at * THREADS < PATCHES ? own + at * THREADS : 0;
    for (across[at] = 0; down[at] > across[at];) down[at] -= ++across[at];
  }

  double sums[OWNED][4][4] = {};
  for (i64 first = i64(blockIdx.x) * ROWS; first < count; first += i64(gridDim.x) * ROWS) {
#pragma unroll 4
    for (int cell = threadIdx.x; cell < ROWS * WIDTH; cell += THREADS) {
      const int r = cell / WIDTH, j = cell % WIDTH;
      const bool inside = first + r < count && j < columns;
      tile[r][j / 4].of[j % 4] = inside ? double(X[(first + r) * pitch + j]) - center[j] : 1;
    }
    if (threadIdx.x < ROWS)
      factors[threadIdx.x] = first + threadIdx.x < count ? curvatures[first + threadIdx.x] : 0;
    __syncthreads();
#pragma unroll
    for (int at = 0; at < OWNED; ++at) {
      if (slice >= SLICES || own + at * THREADS >= PATCHES) continue;
      for (int r = slice; r < ROWS; r += SLICES) {
        const Four left = tile[r][down[at]], right = tile[r][across[at]];
#pragma unroll
        for (int a = 0; a < 4; ++a) {
          const double scaled = factors[r] * left.of[a];
#pragma unroll
          for (int b = 0; b < 4; ++b) sums[at][a][b] += scaled * right.of[b];
        }
      }
    }
    __syncthreads();
  }

#pragma unroll
  for (int at = 0; at < OWNED; ++at)
#pragma unroll
    for (int cell = 0; cell < 16; ++cell) {
      double sum = sums[at][cell / 4][cell % 4];
      if constexpr (SLICES > 1) {
        of_thread[threadIdx.x] = sum;
        __syncthreads();
        if (slice == 0)
          for (int other = 1; other < SLICES; ++other) sum += of_thread[own + other * PATCHES];
        __syncthreads();
      }
      if (slice == 0 && own + at * THREADS < PATCHES)
        partials[(i64(blockIdx.x) * 16 + cell) * PATCHES + own + at * THREADS] = sum;
    }
}
