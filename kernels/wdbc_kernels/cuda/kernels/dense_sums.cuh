// One thread block's share of the loss and gradient, reading each entry of X once.
//
// A team of TEAM threads takes ROWS rows at a time. Each thread keeps the same COLUMNS columns of
// the rows and of w in registers, so the entries that gave a score are still there when its slope
// is known. The next rows are requested before these are used. Scores meet in shared memory, where
// the block's first threads take a row each: so a loss is computed once, and by full warps.
//
// Types: Stored (X), Real (arithmetic), Target (y and weights).
// Constants: TEAM, COLUMNS, ROWS, PACK (entries in a load), MAX_THREADS, ORDERED (rows are picked),
// CARRIED (other columns give a part of each score, and get the slope in return).
#include "common.cuh"
#include "terms.cuh"

constexpr int LANES = TEAM < WARP ? TEAM : WARP;  // a team's threads in one warp
constexpr int TEAM_WARPS = TEAM / LANES;
constexpr int SHARERS = LANES / ROWS;  // lanes that end up with the same row's score
constexpr int PACKS = COLUMNS / PACK;
constexpr int SPAN = TEAM * COLUMNS;  // most columns
// Float32 sums run over this many tiles, and only then are added in float64.
constexpr int TILES = sizeof(Real) == 4 ? 16 : 1;
static_assert(SHARERS >= 1 && PACKS >= 1, "a team needs a lane for each row, and whole packs");

struct alignas(sizeof(Stored) * PACK) Pack {
  Stored entry[PACK];
};

struct Rows {
  const Stored* X;
  i64 pitch;  // entries from one row to the next
  int columns;
  const Target* y;
  const Target* weights;  // or null
  const i64* order;       // if ORDERED
  i64 count;
  double* carried;  // if CARRIED
};

// A thread's part of its team's rows, and the target and weight of the row whose loss it computes.
struct Tile {
  Pack x[ROWS][PACKS];
  Target y, weight;
};

// Neighbouring threads hold neighbouring packs, so that their loads coalesce.
__device__ __forceinline__ int own_column(int slot) {
  return (slot / PACK * TEAM + threadIdx.x % TEAM) * PACK + slot % PACK;
}

__device__ __forceinline__ int own_row() { return threadIdx.x % LANES / SHARERS; }

__device__ __forceinline__ unsigned block_rows() { return blockDim.x / TEAM * ROWS; }

// Whatever lies past the last row or column is 0, and has weight 0.
__device__ __forceinline__ Tile load_tile(const Rows& rows, i64 block_first) {
  Tile tile = {};
  const i64 first = block_first + threadIdx.x / TEAM * ROWS, scored = block_first + threadIdx.x;
  const int present = rows.count <= first ? 0 : rows.count - first < ROWS ? int(rows.count - first) : ROWS;
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    const i64 row = ORDERED && r < present ? rows.order[first + r] : first + r;
#pragma unroll
    for (int p = 0; p < PACKS; ++p) {
      const int column = own_column(p * PACK);
      if (r < present && column < rows.columns)
        tile.x[r][p] = *reinterpret_cast<const Pack*>(rows.X + row * rows.pitch + column);
    }
  }
  if (threadIdx.x < block_rows() && scored < rows.count) {
    const i64 row = ORDERED ? rows.order[scored] : scored;
    tile.y = rows.y[row];
    tile.weight = rows.weights ? rows.weights[row] : 1;
  }
  return tile;
}

__device__ __forceinline__ Real entry(const Tile& tile, int r, int slot) {
  return Real(tile.x[r][slot / PACK].entry[slot % PACK]);
}

// From each lane's part of every row's score to the warp's sum for own_row(). Partners swap the
// halves that they give up, so ROWS sums cost about ROWS shuffles.
template <int HALF>
__device__ __forceinline__ Real fold_scores(Real (&parts)[ROWS]) {
  if constexpr (HALF == 0) {
    return lane_sum(parts[0], SHARERS);
  } else {
    const bool upper = threadIdx.x & (HALF * SHARERS);
#pragma unroll
    for (int r = 0; r < HALF; ++r) {
      const Real low = parts[r], high = parts[r + HALF];
      const Real received = __shfl_xor_sync(ALL_LANES, upper ? low : high, HALF * SHARERS);
      parts[r] = (upper ? high : low) + received;
    }
    return fold_scores<HALF / 2>(parts);
  }
}

// Each thread's gradient. Registers are short, and this is seldom touched.
using Gradients = double[COLUMNS][MAX_THREADS];

// Add the teams' sums, and write the gradient, the sum of the slopes and the loss.
__device__ __forceinline__ void add_teams(
    const Gradients& gradients, double slopes, double values, int columns, double* sums) {
  __shared__ double of_warp[MAX_THREADS / WARP][2];
  slopes = lane_sum(slopes, WARP);
  values = lane_sum(values, WARP);
  if (threadIdx.x % WARP < 2)
    of_warp[threadIdx.x / WARP][threadIdx.x % WARP] = threadIdx.x % WARP ? values : slopes;
  __syncthreads();
  for (int cell = threadIdx.x; cell < SPAN + 2; cell += blockDim.x) {
    double sum = 0;
    if (cell >= SPAN) {
      for (unsigned warp = 0; warp < blockDim.x / WARP; ++warp) sum += of_warp[warp][cell - SPAN];
      sums[columns + cell - SPAN] = sum;
    } else if (own_column(cell / TEAM) < columns) {  // a block is whole teams
      for (unsigned thread = cell % TEAM; thread < blockDim.x; thread += TEAM)
        sum += gradients[cell / TEAM][thread];
      sums[own_column(cell / TEAM)] = sum;
    }
  }
}

// Writes columns + 2 sums. Two calls need a barrier between them.
__device__ __forceinline__ void sum_rows(
    const Rows& rows, const double* w, const double* parameters, double* sums) {
  Real coef[COLUMNS];
#pragma unroll
  for (int slot = 0; slot < COLUMNS; ++slot)
    coef[slot] = own_column(slot) < rows.columns ? Real(w[own_column(slot)]) : 0;
  const Real intercept = w[rows.columns];
  __shared__ Gradients gradients;
#pragma unroll
  for (int slot = 0; slot < COLUMNS; ++slot) gradients[slot][threadIdx.x] = 0;
  double slopes = 0, values = 0;

  __shared__ Real scores[TEAM_WARPS][MAX_THREADS / TEAM * ROWS], factors[MAX_THREADS / TEAM * ROWS];
  const int team_offset = threadIdx.x / TEAM * ROWS;
  i64 first = i64(blockIdx.x) * block_rows();
  Tile next = load_tile(rows, first);
  while (first < rows.count) {
    Real recent[COLUMNS] = {}, recent_slopes = 0, recent_values = 0;
#pragma unroll 1
    for (int turn = 0; turn < TILES && first < rows.count; ++turn) {
      const Tile tile = next;
      const i64 scored = first + threadIdx.x;
      first += i64(gridDim.x) * block_rows();
      next = load_tile(rows, first);

      Real parts[ROWS] = {};
#pragma unroll
      for (int r = 0; r < ROWS; ++r)
#pragma unroll
        for (int slot = 0; slot < COLUMNS; ++slot) parts[r] += entry(tile, r, slot) * coef[slot];
      const Real part = fold_scores<ROWS / 2>(parts);
      if (threadIdx.x % SHARERS == 0) scores[threadIdx.x % TEAM / WARP][team_offset + own_row()] = part;
      __syncthreads();

      if (threadIdx.x < block_rows()) {
        Terms<Real> terms = {};
        if (scored < rows.count) {
          Real score = CARRIED ? Real(rows.carried[scored]) : 0;
#pragma unroll
          for (int warp = 0; warp < TEAM_WARPS; ++warp) score += scores[warp][threadIdx.x];
          terms = weighted_terms<Real>(score + intercept, tile.y, tile.weight, parameters);
          if constexpr (CARRIED) rows.carried[scored] = terms.slope;
        }
        factors[threadIdx.x] = terms.slope;
        recent_slopes += terms.slope;
        recent_values += terms.value;
      }
      __syncthreads();

#pragma unroll
      for (int slot = 0; slot < COLUMNS; ++slot) {
        Real sum = TILES == 1 ? gradients[slot][threadIdx.x] : recent[slot];
#pragma unroll
        for (int r = 0; r < ROWS; ++r) sum += factors[team_offset + r] * entry(tile, r, slot);
        if constexpr (TILES == 1) gradients[slot][threadIdx.x] = sum;
        else recent[slot] = sum;
      }
    }
#pragma unroll
    for (int slot = 0; slot < (TILES == 1 ? 0 : COLUMNS); ++slot)
      gradients[slot][threadIdx.x] += recent[slot];
    slopes += recent_slopes;
    values += recent_values;
  }
  add_teams(gradients, slopes, values, rows.columns, sums);
}
