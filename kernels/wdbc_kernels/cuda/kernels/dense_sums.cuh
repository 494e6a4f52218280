// One thread block's share of the loss and gradient, reading each entry of X once.
//
// A team of TEAM threads takes ROWS rows at a time. Each thread keeps the same COLUMNS columns of
// the rows and of w in registers, so the entries that gave a score are still there when its slope
// is known. The next rows are requested before these are used.
//
//   narrow rows   TEAM < 32   several teams share a warp
//   medium rows   TEAM = 32   a warp is a team
//   wide rows     TEAM > 32   a team's warps add their parts of a score in shared memory
//
// Types: Stored (X), Real (arithmetic), Target (y and weights).
// Constants: TEAM, COLUMNS, ROWS, PACK (entries in a load), MAX_THREADS, ORDERED (rows are picked).
#include "common.cuh"
#include "terms.cuh"

constexpr int LANES = TEAM < WARP ? TEAM : WARP;  // a team's threads in one warp
constexpr int TEAM_WARPS = TEAM / LANES;
constexpr int SHARERS = LANES / ROWS;  // lanes that end up with the same row's score
constexpr int PACKS = COLUMNS / PACK;
constexpr int SPAN = TEAM * COLUMNS;  // most columns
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
};

// A thread's part of its team's rows, and the target and weight of the row that it scores.
struct Tile {
  Pack x[ROWS][PACKS];
  Target y, weight;
};

// Neighbouring threads hold neighbouring packs, so that their loads coalesce.
__device__ __forceinline__ int own_column(int slot) {
  return (slot / PACK * TEAM + threadIdx.x % TEAM) * PACK + slot % PACK;
}

__device__ __forceinline__ int own_row() { return threadIdx.x % LANES / SHARERS; }

// Whatever lies past the last row or column is 0, and has weight 0.
__device__ __forceinline__ Tile load_tile(const Rows& rows, i64 first) {
  Tile tile = {};
  const int present = rows.count - first < ROWS ? int(rows.count - first) : ROWS;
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
  if (own_row() < present) {
    const i64 row = ORDERED ? rows.order[first + own_row()] : first + own_row();
    tile.y = rows.y[row];
    tile.weight = rows.weights ? rows.weights[row] : 1;
  }
  return tile;
}

__device__ __forceinline__ Real entry(const Tile& tile, int r, int slot) {
  return tile.x[r][slot / PACK].entry[slot % PACK];
}

// From each lane's part of every row's score to the warp's sum for own_row(). Partners swap the
// halves that they give up, so ROWS sums cost about ROWS shuffles, and the loss is then evaluated
// for all the rows at once.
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

// Tiles use the two buffers in turn, which saves a second barrier.
__device__ __forceinline__ Real add_team_warps(Real part, int turn) {
  __shared__ Real parts[2][MAX_THREADS / WARP][ROWS];
  const int warp = threadIdx.x / WARP, first = warp - warp % TEAM_WARPS;
  if (threadIdx.x % SHARERS == 0) parts[turn][warp][own_row()] = part;
  __syncthreads();
  Real score = 0;
#pragma unroll
  for (int other = 0; other < TEAM_WARPS; ++other) score += parts[turn][first + other][own_row()];
  return score;
}

// Each thread's gradient. Registers are short, and this is touched only once a tile.
using Gradients = double[COLUMNS][MAX_THREADS];

// Add the teams' sums, and write the gradient, the sum of the slopes and the loss.
__device__ __forceinline__ void add_teams(
    const Gradients& gradients, double slopes, double values, int columns, double* sums) {
  __shared__ double of_warp[MAX_THREADS / WARP][2];
  const bool counted = threadIdx.x % SHARERS == 0 && threadIdx.x % TEAM < WARP;  // each row once
  slopes = lane_sum(counted ? slopes : 0, WARP);
  values = lane_sum(counted ? values : 0, WARP);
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

  const int block_rows = blockDim.x / TEAM * ROWS, stride = gridDim.x * block_rows;
  const int team_offset = threadIdx.x / TEAM * ROWS;
  i64 first = i64(blockIdx.x) * block_rows;
  Tile next = load_tile(rows, first + team_offset);
  for (int turn = 0; first < rows.count; turn ^= 1) {
    const Tile tile = next;
    first += stride;
    next = load_tile(rows, first + team_offset);

    Real parts[ROWS] = {};
#pragma unroll
    for (int r = 0; r < ROWS; ++r)
#pragma unroll
      for (int slot = 0; slot < COLUMNS; ++slot) parts[r] += entry(tile, r, slot) * coef[slot];
    Real score = fold_scores<ROWS / 2>(parts);
    if constexpr (TEAM_WARPS > 1) score = add_team_warps(score, turn);

    const auto terms = weighted_terms<Real>(score + intercept, tile.y, tile.weight, parameters);
    slopes += terms.slope;
    values += terms.value;

    // A float32 sum covers this tile only; sums across tiles are float64.
    Real recent[COLUMNS] = {};
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      const Real slope = __shfl_sync(ALL_LANES, terms.slope, r * SHARERS, LANES);
#pragma unroll
      for (int slot = 0; slot < COLUMNS; ++slot) recent[slot] += slope * entry(tile, r, slot);
    }
#pragma unroll
    for (int slot = 0; slot < COLUMNS; ++slot) gradients[slot][threadIdx.x] += recent[slot];
  }
  add_teams(gradients, slopes, values, rows.columns, sums);
}
