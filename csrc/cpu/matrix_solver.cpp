#include "cpu/matrix_solver.h"

#include "core/assignment.h"

namespace boxops::cpu::BOXOPS_TARGET {
namespace {

using Doubles = Vec<double>;
constexpr int kStep = kLanes<double>;
constexpr Doubles kFar = Doubles{} + HUGE_VAL;

BOXOPS_INLINE Doubles load_doubles(const double* numbers) { return load<Doubles>(numbers); }

// GCC would convert a vector in halves.
BOXOPS_INLINE Doubles load_doubles(const float* numbers) {
#if defined(__AVX512F__)
  return _mm512_maskz_cvtps_pd(0xff, load<__m256>(numbers));
#elif defined(__AVX2__)
  return _mm256_cvtps_pd(load<__m128>(numbers));
#else
  return Doubles{numbers[0], numbers[1]};
#endif
}

// A `Search`, as `add_row` describes.
template <class T>
class MatrixSearch {
 public:
  MatrixSearch(const CostMatrix<T>& costs, int32_t* column_of, int32_t* row_of)
      : costs_(costs),
        width_(costs.stride),
        prices_(width_),
        distances_(width_),
        ranks_(width_),
        wide_from_(width_),
        from_(width_),
        settled_(costs.rows),
        pairing{column_of, row_of, from_} {
    for (int32_t row = 0; row < costs.rows; ++row) column_of[row] = kUnpaired;
    for (int32_t column = 0; column < costs.columns; ++column) row_of[column] = kUnpaired;
    for (int64_t column = 0; column < width_; ++column) ranks_[column] = double(column);
  }

  void run(T sign, double max_cost) {
    const bool fills = fills_columns(costs_.rows, costs_.columns, max_cost);
    const Survey survey = fills ? prepare<true>(sign) : prepare<false>(sign);
    if (survey.huge) {
      for (int64_t i = 0; i < costs_.rows * width_; ++i) costs_[0][i] *= T(kHugeCostScale);
      max_cost *= kHugeCostScale;
    }
    if (!fills || survey.forbidden || survey.huge) memset(prices_, 0, width_ * sizeof(double));
    for (int64_t column = costs_.columns; column < width_; ++column) prices_[column] = HUGE_VAL;

    for (int32_t row = 0; row < costs_.rows; ++row) claim(row, max_cost);
    for (int32_t row = 0; row < costs_.rows; ++row) {
      if (pairing.column_of[row] == kUnpaired) add_row(*this, row, max_cost);
    }
  }

  BOXOPS_INLINE Nearest scan(int32_t row, double spent, double /* limit */) {
    const T* const costs = costs_[row];
    double *const prices = prices_, *const distances = distances_, *const ranks = ranks_;
    int64_t* const from = wide_from_;
    const Vec<int64_t> own = splat<int64_t>(row);
    double distance;
    if (settled_count_ == 0) {
      distance = least_of([=](int64_t i) BOXOPS_LAMBDA {
        const Doubles offered = lesser(load_doubles(costs + i) + load_doubles(prices + i), kFar);
        store(distances + i, offered), store(from + i, own);
        return offered;
      });
    } else {
      distance = least_of([=](int64_t i) BOXOPS_LAMBDA {
        const Doubles offered = spent + (load_doubles(costs + i) + load_doubles(prices + i));
        const Doubles old = load_doubles(distances + i), shorter = lesser(offered, old);
        store(distances + i, shorter);
        store(from + i, offered < old ? own : load<Vec<int64_t>>(from + i));
        return shorter;
      });
    }
    if (distance == HUGE_VAL) return {distance, kUnpaired, false};
    const double rank = least_of([=](int64_t i) BOXOPS_LAMBDA {
      return load_doubles(distances + i) == distance ? load_doubles(ranks + i) : kFar;
    });
    return nearest_of(distance, uint32_t(rank));
  }

  // A settled column's distance is NaN, which no offer is less than and no minimum takes.
  BOXOPS_INLINE double settle(const Nearest& nearest) {
    const int32_t column = nearest.column;
    settled_[settled_count_++] = nearest;
    // As a whole vector: the next scan would have to wait for a narrower store.
    const int32_t first = column & -kStep;
    const auto own = load_doubles(ranks_ + first) == double(tie_rank(column, true));
    store(distances_ + first, own ? splat<double>(NAN) : load_doubles(distances_ + first));
    return costs_[pairing.row_of[column]][column] + prices_[column];
  }

  BOXOPS_INLINE void finish(const PathEnd& end) {
    for (; settled_count_ > 0; --settled_count_) {
      const Nearest& settled = settled_[settled_count_ - 1];
      prices_[settled.column] += end.price_rise(settled.distance);
      from_[settled.column] = int32_t(wide_from_[settled.column]);
    }
    if (end.column != kUnpaired) {
      from_[end.column] = int32_t(wide_from_[end.column]);
      ranks_[end.column] = tie_rank(end.column, true);
    }
    pairing.shift_along(end, [](int32_t) {});
  }

 private:
  struct Survey {
    bool forbidden, huge;
  };

  // Makes the costs usable. `kFills` also sets the prices, and looks for forbidden pairs.
  template <bool kFills>
  Survey prepare(T sign) {
    using V = Vec<T>;
    const int64_t width = width_;
    Scratch<T> cheapest(kFills ? width : 0);
    MaskOf<V> allowed = V{} == V{}, huge{};
    for (int32_t row = 0; row < costs_.rows; ++row) {
      T* const costs = costs_[row];
      for (int64_t i = 0; i < width; i += kLanes<T>) {
        V cost = usable_cost(load<V>(costs + i) * sign);
        // The padding may hold anything.
        if (i + kLanes<T> > costs_.columns) cost = is_column(i) ? cost : V{};
        store(costs + i, cost);
        if constexpr (sizeof(T) == 8) huge |= is_huge(cost);
        if constexpr (kFills) {
          allowed &= cost < kInfinity;
          store(cheapest + i, row == 0 ? cost : lesser(cost, load<V>(cheapest + i)));
        }
      }
    }
    for (int64_t i = 0; kFills && i < width; i += kStep) {
      store(prices_ + i, -load_doubles(cheapest + i));
    }
    return {bits(~allowed) != 0, bits(huge) != 0};
  }

  // Which lanes of the vector of T's that starts at `first` are not padding.
  BOXOPS_INLINE auto is_column(int64_t first) const {
    Vec<IntegerLike<T>> lane;
    for (int i = 0; i < kLanes<T>; ++i) lane[i] = i;
    return lane < IntegerLike<T>(costs_.columns - first);
  }

  BOXOPS_INLINE void claim(int32_t row, double max_cost) {
    const T* const costs = costs_[row];
    const double* const prices = prices_;
    const auto net_costs = [=](int64_t i) BOXOPS_LAMBDA {
      return load_doubles(costs + i) + load_doubles(prices + i);
    };
    const double best = least_of(net_costs);
    if (!(best < max_cost)) return;
    // Several vectors at a time, since it is hard to predict where this ends.
    int64_t first = -64;
    uint64_t found = 0;
    while (!found) {
      first += 64;
      for (int64_t i = 0; i < lesser<int64_t>(64, width_ - first); i += kStep) {
        found |= bits(net_costs(first + i) == best) << i;
      }
    }
    const int32_t column = int32_t(first + lowest_bit(found));
    if (pairing.row_of[column] != kUnpaired) return;
    pairing.row_of[column] = row, pairing.column_of[row] = column;
    ranks_[column] = tie_rank(column, true);
  }

  // The least number of `vector_at(i)` along a row. It passes over NaN.
  template <class VectorAt>
  BOXOPS_INLINE double least_of(VectorAt vector_at) const {
    Doubles even = kFar, odd = kFar;
    for (int64_t i = 0, width = width_; i < width; i += 2 * kStep) {
      even = lesser(vector_at(i), even);
      odd = lesser(vector_at(i + kStep), odd);
    }
    return least(lesser(even, odd));
  }

  const CostMatrix<T>& costs_;
  const int64_t width_;
  // For each column. `tie_rank` and `from` are as wide as a distance, to share its vectors' lanes.
  Scratch<double> prices_, distances_, ranks_;
  Scratch<int64_t> wide_from_;
  Scratch<int32_t> from_;
  Scratch<Nearest> settled_;
  int32_t settled_count_ = 0;

 public:
  const Pairing pairing;
};

}  // namespace

template <class T>
void solve(const CostMatrix<T>& costs, T sign, double max_cost, int32_t* column_of,
           int32_t* row_of) {
  MatrixSearch<T>(costs, column_of, row_of).run(sign, max_cost);
}

template void solve(const CostMatrix<float>&, float, double, int32_t*, int32_t*);
template void solve(const CostMatrix<double>&, double, double, int32_t*, int32_t*);

}  // namespace boxops::cpu::BOXOPS_TARGET
