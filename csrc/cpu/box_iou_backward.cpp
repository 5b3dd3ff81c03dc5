// The gradient of a metric. Each lane owns a row's box and adds up its columns in order, so the sum
// is the same for every vector width and thread count.
#include "core/order.h"
#include "cpu/parallel.h"
#include "cpu/reader.h"

namespace boxops::cpu::BOXOPS_TARGET {
namespace {

using tuning::kTileBoxes;

// The incoming gradient of `count` rows in one column; 0 in the other lanes.
template <class T>
BOXOPS_INLINE Vec<T> read_incoming(const GradientProblem& problem, int64_t at, int64_t count) {
  const int64_t stride = problem.row_stride;
  Vec<T> lanes{};
  if (problem.incoming.dtype == kDtypeOf<T> && count >= kLanes<T>) {
    const T* values = static_cast<const T*>(problem.incoming.data) + at;
    if (stride == 1) return load<Vec<T>>(values);
    for (int lane = 0; lane < kLanes<T>; ++lane) lanes[lane] = values[lane * stride];
    return lanes;
  }
  for (int lane = 0; lane < lesser<int64_t>(count, kLanes<T>); ++lane) {
    lanes[lane] = load_float<T>(problem.incoming, at + lane * stride);
  }
  return lanes;
}

// Writes the gradients of `count` boxes, which start at element `offset` of `pairs.boxes1`.
template <class T>
BOXOPS_INLINE void store_sums(const GradientProblem& problem, int64_t, const Box<Vec<T>>* sums,
                              int64_t count, T* numbers) {
  Box<T>* out = reinterpret_cast<Box<T>*>(numbers);
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    const Box<Vec<T>> sum = problem.finished(sums[i / kLanes<T>]);
    for (int lane = 0; lane < lesser<int64_t>(count - i, kLanes<T>); ++lane) {
      out[i + lane] = {sum.x1[lane], sum.y1[lane], sum.x2[lane], sum.y2[lane]};
    }
  }
}

void store_sums(const GradientProblem& problem, int64_t offset,
                const Quadrilateral<Vec<double>>* sums, int64_t count, double* out) {
  const BoxView& view = problem.pairs.boxes1;
  for (int64_t i = 0; i < count; ++i) {
    store_rotated_gradient(view, offset + i * view.box_stride,
                           record_in_lane(sums[i / kLanes<double>], i % kLanes<double>),
                           out + i * numbers_in(view.format));
  }
}

template <class Metric, class T>
void add_up(const GradientProblem& problem, int threads) {
  using V = Vec<T>;
  using Sums = std::conditional_t<Metric::kRotated, Quadrilateral<V>, Box<V>>;
  const Pairs& pairs = problem.pairs;
  const auto epsilons = pairs.epsilons_as<V>();
  const int64_t bands = divide_up(pairs.rows, kTileBoxes);
  parallel_for(problem.runs * pairs.batch.count * bands, threads, [&](int64_t task) {
    const int64_t item = task / bands % pairs.batch.count, run = task / bands / pairs.batch.count;
    const int64_t top = task % bands * kTileBoxes, height = lesser(kTileBoxes, pairs.rows - top);
    const int64_t begin = run * problem.run_length;
    const int64_t end = lesser(begin + problem.run_length, pairs.columns);
    const Batch::Offsets offsets = pairs.batch.offsets(item);
    Scratch<Tile<Metric, T>> tiles(2);
    Scratch<Sums> sums(kTileBoxes / kLanes<T>);
    tiles[0].fill(pairs.boxes1, offsets.first, top, height);

    for (int64_t left = begin; left < end; left += kTileBoxes) {
      const int64_t width = lesser(kTileBoxes, end - left);
      tiles[1].fill(pairs.boxes2, offsets.second, pairs.aligned ? top : left,
                    pairs.aligned ? height : width);
      for (int64_t i = 0, v = 0; i < height; i += kLanes<T>, ++v) {
        int64_t at = problem.incoming_offset(item, top + i, left);
        Sums sum = left == begin ? Sums{} : sums[v];
        for (int64_t column = 0; column < width; ++column, at += problem.column_stride) {
          const auto other = pairs.aligned ? tiles[1].vectors[v] : tiles[1].everywhere(column);
          sum = sum + Metric::gradient(tiles[0].vectors[v], other, epsilons, !problem.swapped) *
                          read_incoming<T>(problem, at, height - i);
        }
        sums[v] = sum;
      }
    }

    const BoxView& view = pairs.boxes1;
    T* out =
        static_cast<T*>(problem.out) + (task / bands * pairs.rows + top) * numbers_in(view.format);
    store_sums(problem, offsets.first + top * view.box_stride, sums.data(), height, out);
  });
}

}  // namespace

void run(const GradientProblem& problem, int threads) {
  with_formula<kGradient>(problem.pairs.formula, [&]<class Metric, class T>(Chosen<Metric, T>) {
    const double nanoseconds = tuning::kGradientFactor * nanoseconds_for<Metric, T>(problem.pairs);
    add_up<Metric, T>(problem, threads_for(nanoseconds, threads));
  });
}

}  // namespace boxops::cpu::BOXOPS_TARGET
