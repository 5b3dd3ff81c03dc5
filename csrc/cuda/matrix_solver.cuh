// The least-cost pairing in one matrix by one block, in the steps of core/assignment.h.
//
// Thread t looks after the columns t, t + kSolverThreads and so on. All threads run `add_row`
// together, on the same numbers, so they all take the same branches. A step of its search is one
// pass over a row, and one barrier to agree on the nearest column.
#pragma once

#include "core/assignment.h"
#include "cuda/sort.cuh"

namespace boxops::cuda {

constexpr int kSolverThreads = tuning::pick(256, 64), kSolverWarps = kSolverThreads / kWarp;
// A matrix with more columns keeps its `SolverArrays` in global memory.
constexpr int kSharedColumns = tuning::pick(1536, 100);

// What a block keeps for each column, and for each row.
struct SolverArrays {
  static constexpr int64_t kBytesPerColumn = 2 * sizeof(double) + 3 * sizeof(int32_t) + 1;

  double *prices, *distances;
  Pairing pairing;
  bool* settled;

  // How many doubles hold them.
  static BOXOPS_INLINE constexpr int64_t size(int64_t columns) {
    return divide_up(columns * kBytesPerColumn, sizeof(double));
  }

  __device__ SolverArrays(double* memory, int64_t columns)
      : prices(memory), distances(memory + columns) {
    int32_t* const indices = reinterpret_cast<int32_t*>(memory + 2 * columns);
    pairing = {indices, indices + columns, indices + 2 * columns};
    settled = reinterpret_cast<bool*>(indices + 3 * columns);
  }
};

struct SolverShared {
  // The least of each warp. Two steps' worth, so that one barrier a step is enough.
  Item<uint64_t> least[2][kSolverWarps];
  double arrays[SolverArrays::size(kSharedColumns)];
};

// The global memory of a launch whose matrices have no side over `longest`.
struct SolverWorkspace {
  double* memory;  // null if shared memory is enough
  int64_t longest;

  SolverWorkspace(int64_t blocks, int64_t longest, Context& context)
      : memory(longest > kSharedColumns ? context.take<double>(blocks * SolverArrays::size(longest))
                                        : nullptr),
        longest(longest) {}

  __device__ SolverArrays of_this_block() const {
    return {memory ? memory + blockIdx.x * SolverArrays::size(longest)
                   : shared_memory<SolverShared>().arrays,
            longest};
  }
};

// A matrix where it lies, of any floating type.
struct MatrixView {
  Array costs;
  int64_t offset, rows, columns, row_stride, column_stride;

  __device__ MatrixView turned() const {
    return {costs, offset, columns, rows, column_stride, row_stride};
  }
};

// A `Search`, as `add_row` describes. Costs are read in T.
template <class T>
class BlockSearch : SolverArrays {
 public:
  using SolverArrays::pairing;

  // The matrix has no more rows than columns.
  __device__ BlockSearch(const MatrixView& matrix, double sign, const SolverArrays& arrays)
      : SolverArrays(arrays), matrix_(matrix), sign_(T(sign)) {}

  // Afterwards every thread may read the pairing.
  __device__ __forceinline__ void run(double max_cost) {
    set_prices(max_cost);
    max_cost *= scale_;
    claim_columns(max_cost);
    for (int32_t row = 0; row < matrix_.rows; ++row) {
      if (pairing.column_of[row] == kUnpaired) add_row(*this, row, max_cost);
    }
  }

  __device__ __forceinline__ Nearest scan(int32_t row, double spent, double /* limit */) {
    Key nearest = last_item<uint64_t>();
    each_own_column([&](int32_t column) {
      if (settled[column]) return;
      double distance = distances[column];
      const double offered = spent + net_cost(row, column);
      if (offered < distance) distances[column] = distance = offered, pairing.from[column] = row;
      const Key own = key_of(distance, tie_rank(column, pairing.row_of[column] != kUnpaired));
      if (own < nearest) nearest = own;
    });
    nearest = least_of_block(nearest);
    return nearest_of(distance_of(nearest), nearest.index);
  }

  __device__ __forceinline__ double settle(const Nearest& nearest) {
    if (nearest.column % kSolverThreads == int(threadIdx.x)) settled[nearest.column] = true;
    return net_cost(pairing.row_of[nearest.column], nearest.column);
  }

  // Since the last scan's barrier, no thread has read another's prices, or the pairing.
  __device__ __forceinline__ void finish(const PathEnd& end) {
    each_own_column([&](int32_t column) {
      if (settled[column]) prices[column] += end.price_rise(distances[column]);
      distances[column] = HUGE_VAL, settled[column] = false;
    });
    if (threadIdx.x == 0) pairing.shift_along(end, [](int32_t) {});
    __syncthreads();
  }

 private:
  using Key = Item<uint64_t>;

  // Orders by distance, with NaN last, and then by rank.
  static __device__ Key key_of(double distance, uint32_t rank) {
    return {rank, score_key(-distance)};
  }

  // NaN for `last_item`.
  static __device__ double distance_of(Key key) { return -key_score<double>(key.key); }

  __device__ __forceinline__ double cost(int64_t row, int64_t column) const {
    const int64_t at = matrix_.offset + row * matrix_.row_stride + column * matrix_.column_stride;
    const double usable = usable_cost(load_float<T>(matrix_.costs, at) * sign_);
    return sizeof(T) == 8 ? usable * scale_ : usable;
  }

  __device__ __forceinline__ double net_cost(int32_t row, int32_t column) const {
    return cost(row, column) + prices[column];
  }

  template <class Use>
  __device__ __forceinline__ void each_own_column(Use use) const {
    for (int64_t i = threadIdx.x; i < matrix_.columns; i += kSolverThreads) use(int32_t(i));
  }

  __device__ __forceinline__ Key least_of_block(Key key) {
    Key* const of_warps = shared_memory<SolverShared>().least[turn_ ^= 1];
    key = least_of_lanes(key, kWarp);
    if (lane_id() == 0) of_warps[warp_id()] = key;
    __syncthreads();
    return least_of_lanes(of_warps[lane_id() % kSolverWarps], kSolverWarps);
  }

  // Also clears the other arrays, and sets `scale_`.
  __device__ __forceinline__ void set_prices(double max_cost) {
    enum Finding : uint32_t { kHuge, kForbidden, kNothing } worst = kNothing;
    const bool fills = fills_columns(matrix_.rows, matrix_.columns, max_cost);
    each_own_column([&](int32_t column) {
      double cheapest = HUGE_VAL;
      for (int64_t row = 0; (fills || sizeof(T) == 8) && row < matrix_.rows; ++row) {
        const double own = cost(row, column);
        cheapest = lesser(own, cheapest);
        worst = lesser(worst, is_huge(own) ? kHuge : own < HUGE_VAL ? kNothing : kForbidden);
      }
      prices[column] = -cheapest, distances[column] = HUGE_VAL, settled[column] = false;
      pairing.column_of[column] = pairing.row_of[column] = kUnpaired;
    });
    worst = Finding(least_of_block({worst, 0}).index);
    if (worst == kHuge) scale_ = kHugeCostScale;
    if (!fills || worst != kNothing) each_own_column([&](int32_t column) { prices[column] = 0; });
    __syncthreads();
  }

  // A warp for each row.
  __device__ __forceinline__ void claim_columns(double max_cost) {
    for (int64_t row = warp_id(); row < matrix_.rows; row += kSolverWarps) {
      Key best = last_item<uint64_t>();
      for (int64_t column = lane_id(); column < matrix_.columns; column += kWarp) {
        const Key own = key_of(net_cost(int32_t(row), int32_t(column)), uint32_t(column));
        if (own < best) best = own;
      }
      best = least_of_lanes(best, kWarp);
      // Without its sign, `kUnpaired` is above every row.
      if (lane_id() == 0 && distance_of(best) < max_cost) {
        atomicMin(reinterpret_cast<unsigned*>(pairing.row_of + best.index), unsigned(row));
      }
    }
    __syncthreads();
    each_own_column([&](int32_t column) {
      if (pairing.row_of[column] != kUnpaired) pairing.column_of[pairing.row_of[column]] = column;
    });
    __syncthreads();
  }

  const MatrixView matrix_;
  const T sign_;
  double scale_ = 1;
  int turn_ = 0;
};

// Called by a whole block, once. Returns each row's column, or -1.
template <class T>
__device__ __forceinline__ const int32_t* solve(const MatrixView& matrix, double sign,
                                                double max_cost, const SolverWorkspace& workspace) {
  const bool turned = matrix.rows > matrix.columns;
  BlockSearch<T> search(turned ? matrix.turned() : matrix, sign, workspace.of_this_block());
  search.run(max_cost);
  return turned ? search.pairing.row_of : search.pairing.column_of;
}

}  // namespace boxops::cuda
