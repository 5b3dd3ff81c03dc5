#include "cpu/matrix_solver.h"

#include "core/assignment.h"

namespace boxops::cpu::BOXOPS_TARGET {
namespace {

using Doubles = Vec<double>;
constexpr int kStep = kLanes<double>;
using Rows = Vec<int32_t, kStep>;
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

// Writes `row` to the lanes of `rows` in which `a` is less than `b`.
BOXOPS_INLINE void store_where_less(Doubles a, Doubles b, int32_t row, int32_t* rows) {
#if defined(__AVX512F__)
  _mm256_mask_storeu_epi32(rows, _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ), _mm256_set1_epi32(row));
#elif defined(__AVX2__)
  const __m256 less = __m256(_mm256_cmp_pd(a, b, _CMP_LT_OQ));
  const __m256 packed = _mm256_permutevar8x32_ps(less, _mm256_setr_epi32(0, 2, 4, 6, 0, 0, 0, 0));
  store(rows,
        _mm_blendv_ps(load<__m128>(rows), __m128(Rows{} + row), _mm256_castps256_ps128(packed)));
#else
  store(rows, __builtin_convertvector(a < b, Rows) ? Rows{} + row : load<Rows>(rows));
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
        from_(width_),
        settled_(costs.rows),
        row_least_(costs.rows),
        pairing{column_of, row_of, from_} {
    static_assert(kUnpaired == -1, "whose bytes are all ones");
    memset(column_of, 0xff, costs.rows * sizeof(int32_t));
    memset(row_of, 0xff, costs.columns * sizeof(int32_t));
    for (int64_t column = 0; column < width_; ++column) ranks_[column] = double(column);
  }

  void run(T sign, double max_cost) {
    const bool fills = fills_columns(costs_.rows, costs_.columns, max_cost);
    const Survey survey = fills ? prepare<true>(sign) : prepare<false>(sign);
    if (survey.huge) {
      for (int64_t i = 0; i < costs_.rows * width_; ++i) costs_[0][i] *= T(kHugeCostScale);
      for (int32_t row = 0; row < costs_.rows; ++row) row_least_[row] *= T(kHugeCostScale);
      max_cost *= kHugeCostScale;
    }
    if (fills && !survey.forbidden && !survey.huge) {
      claim_by_net_costs();
    } else {
      memset(prices_, 0, width_ * sizeof(double));
      claim_by_costs(max_cost);
    }
    for (int32_t row = 0; row < costs_.rows; ++row) {
      if (pairing.column_of[row] == kUnpaired) add_row(*this, row, max_cost);
    }
  }

  BOXOPS_INLINE Nearest scan(int32_t row, double spent, double /* limit */) {
    const T* const costs = costs_[row];
    double *const prices = prices_, *const distances = distances_, *const ranks = ranks_;
    int32_t* const from = from_;
    double distance;
    if (settled_count_ == 0) {
      distance = least_of([=](int64_t i) BOXOPS_LAMBDA {
        const Doubles offered = lesser(load_doubles(costs + i) + load_doubles(prices + i), kFar);
        store(distances + i, offered), store(from + i, Rows{} + row);
        return offered;
      });
    } else {
      distance = least_of([=](int64_t i) BOXOPS_LAMBDA {
        const Doubles offered = spent + (load_doubles(costs + i) + load_doubles(prices + i));
        const Doubles old = load_doubles(distances + i), shorter = lesser(offered, old);
        store(distances + i, shorter);
        store_where_less(offered, old, row, from + i);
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
    }
    if (end.column != kUnpaired) ranks_[end.column] = tie_rank(end.column, true);
    pairing.shift_along(end, [](int32_t) {});
  }

 private:
  struct Survey {
    bool forbidden, huge;
  };

  // Makes the costs usable and the padding forbidden, and finds `row_least_`. `kFills` also sets
  // the prices, and looks for forbidden pairs.
  template <bool kFills>
  Survey prepare(T sign) {
    using V = Vec<T>;
    const int64_t width = width_, columns = costs_.columns;
    const int64_t whole = columns / kLanes<T> * kLanes<T>;
    const V infinite = constant<V>(HUGE_VAL);
    Vec<IntegerLike<T>> lane;
    for (int i = 0; i < kLanes<T>; ++i) lane[i] = i;
    Scratch<T> column_least(kFills ? width : 0);
    MaskOf<V> forbidden{}, huge{};
    for (int32_t row = 0; row < costs_.rows; ++row) {
      T* const costs = costs_[row];
      V row_least = infinite;
      const auto prepare_vector = [&](int64_t i, MaskOf<V> is_column) BOXOPS_LAMBDA {
        const V cost = is_column ? usable_cost(load<V>(costs + i) * sign) : infinite;
        store(costs + i, cost);
        row_least = lesser(cost, row_least);
        if constexpr (sizeof(T) == 8) huge |= is_huge(cost);
        if constexpr (kFills) {
          forbidden |= is_column & ~(cost < infinite);
          store(column_least + i, row == 0 ? cost : lesser(cost, load<V>(column_least + i)));
        }
      };
      for (int64_t i = 0; i < whole; i += kLanes<T>) prepare_vector(i, ~MaskOf<V>{});
      for (int64_t i = whole; i < width; i += kLanes<T>) {
        prepare_vector(i, lane < IntegerLike<T>(columns - i));
      }
      row_least_[row] = least(row_least);
    }
    for (int64_t i = 0; kFills && i < width; i += kStep) {
      store(prices_ + i, -load_doubles(column_least + i));
    }
    return {bits(forbidden) != 0, bits(huge) != 0};
  }

  // While all prices are 0.
  void claim_by_costs(double max_cost) {
    for (int32_t row = 0; row < costs_.rows; ++row) {
      if (!(row_least_[row] < max_cost)) continue;
      claim(row, row_least_[row],
            [costs = costs_[row]](int64_t i) BOXOPS_LAMBDA { return load<Vec<T>>(costs + i); });
    }
  }

  void claim_by_net_costs() {
    for (int32_t row = 0; row < costs_.rows; ++row) {
      const auto net_costs =
          [costs = costs_[row], prices = prices_.data()](int64_t i)
              BOXOPS_LAMBDA { return load_doubles(costs + i) + load_doubles(prices + i); };
      claim(row, least_of(net_costs), net_costs);
    }
  }

  // Claims the first column at which `vector_at` has the number `best`.
  template <class Number, class VectorAt>
  BOXOPS_INLINE void claim(int32_t row, Number best, VectorAt vector_at) {
    // Several vectors at a time, since it is hard to predict where this ends.
    int64_t first = -64;
    uint64_t found = 0;
    while (!found) {
      first += 64;
      for (int64_t i = 0; i < lesser<int64_t>(64, width_ - first); i += kLanes<Number>) {
        found |= bits(vector_at(first + i) == best) << i;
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
  // For each column. `tie_rank` is a double, to share the lanes of the distances.
  Scratch<double> prices_, distances_, ranks_;
  Scratch<int32_t> from_;
  Scratch<Nearest> settled_;
  Scratch<T> row_least_;  // each row's least cost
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
