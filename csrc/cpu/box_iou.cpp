// The metric of pairs of boxes. A task measures a tile's boxes once, then fills its part of the
// matrix a row at a time, with the row's box in every lane and a vector of columns beside it.
#include "cpu/parallel.h"
#include "cpu/reader.h"
#include "cpu/shape_tile.h"

namespace boxops::cpu::BOXOPS_TARGET {
namespace {

using tuning::kTileBoxes;

// Stores the first `count` lanes.
template <class T>
BOXOPS_INLINE void store_results(const FloatResults& out, int64_t at, Vec<T> values,
                                 int64_t count) {
  const auto put = [=](auto* target, auto lanes) BOXOPS_LAMBDA {
    if (count >= kLanes<T>) return store(target + at, lanes);
    memcpy(target + at, &lanes, count * sizeof(*target));
  };
  if (sizeof(T) == 8 && out.wide) return put(static_cast<T*>(out.data), values);
  put(static_cast<float*>(out.data), __builtin_convertvector(values, Vec<float, kLanes<T>>));
}

// Inlined, GCC would make a slow string instruction of it.
__attribute__((noinline)) void store_zeros(const FloatResults& out, int64_t at, int64_t count) {
  const int64_t bytes = out.wide ? 8 : 4;
  memset(static_cast<char*>(out.data) + at * bytes, 0, count * bytes);
}

// Bounds to pass over a whole tile by, for `others` boxes; NaN where they cannot pay. Anchors and a
// detector's raw boxes come in the order of a grid, so most other boxes miss a tile of them.
template <class Metric, class T>
BOXOPS_INLINE Box<Vec<T>> bounds_to_miss(const Tile<Metric, T>& tile, int64_t count,
                                         int64_t others) {
  const bool pays =
      Metric::kZeroApart && count >= tuning::kBoundedBoxes && others >= tuning::kBoundedOthers;
  return splat_record<Box>(pays ? tile.bounds(count) : Box<T>{NAN, NAN, NAN, NAN});
}

template <class Metric, class T>
__attribute__((noinline)) void fill_block(const IouProblem& problem,
                                          const Tile<Metric, T>& row_boxes, int64_t rows,
                                          const Tile<Metric, T>& column_boxes, int64_t columns,
                                          int64_t at) {
  constexpr int kStep = kLanes<T>;
  const auto epsilons = problem.pairs.epsilons_as<Vec<T>>();
  const FloatResults out = problem.out;
  const int64_t stride = problem.pairs.columns, whole = columns / kStep, rest = columns % kStep;
  // Where rows follow each other, a row's last vector may spill into the next, which overwrites it.
  static_assert(2 * tuning::kFewColumns >= kStep, "a spill must end within the next row");
  const int64_t may_spill = stride == columns ? rows - 1 : 0;
  const auto bounds = bounds_to_miss(column_boxes, columns, rows);
  const bool bounded = bounds.x1[0] == bounds.x1[0];
  for (int64_t row = 0; row < rows; ++row, at += stride) {
    const auto box = row_boxes.everywhere(row);
    if (bounded && bits(misses(box, bounds))) {
      store_zeros(out, at, columns);
      continue;
    }
    const int64_t vectors = whole + (rest && row < may_spill);
    for (int64_t v = 0; v < vectors; ++v) {
      store_results<T>(out, at + v * kStep, Metric::value(box, column_boxes.vectors[v], epsilons),
                       kStep);
    }
    if (rest && row >= may_spill) {
      store_results<T>(out, at + whole * kStep,
                       Metric::value(box, column_boxes.vectors[whole], epsilons), rest);
    }
  }
}

// For few columns: a column's box in every lane, and a vector of rows beside it.
template <class Metric, class T>
__attribute__((noinline)) void fill_narrow_block(const IouProblem& problem,
                                                 const Tile<Metric, T>& row_boxes, int64_t rows,
                                                 const Tile<Metric, T>& column_boxes, int64_t at) {
  const auto epsilons = problem.pairs.epsilons_as<Vec<T>>();
  const FloatResults out = problem.out;
  const int64_t columns = problem.pairs.columns;
  const auto bounds = bounds_to_miss(row_boxes, rows, columns);
  store_zeros(out, at, rows * columns);
  for (int64_t column = 0; column < columns; ++column) {
    const auto box = column_boxes.everywhere(column);
    if (bits(misses(box, bounds))) continue;
    const auto write = [&](auto* target) BOXOPS_LAMBDA {
      using Result = std::remove_pointer_t<decltype(target)>;
      Result values[kTileBoxes];
      for (int64_t v = 0; v * kLanes<T> < rows; ++v) {
        const Vec<T> lanes = Metric::value(row_boxes.vectors[v], box, epsilons);
        store(values + v * kLanes<T>, __builtin_convertvector(lanes, Vec<Result, kLanes<T>>));
      }
      target += at + column;
#pragma GCC unroll 4
      for (int64_t row = 0; row < rows; ++row) target[row * columns] = values[row];
    };
    sizeof(T) == 8 && out.wide ? write(static_cast<T*>(out.data))
                               : write(static_cast<float*>(out.data));
  }
}

template <class Metric, class T>
using TileFor = std::conditional_t<Metric::kRotated, ShapeTile<Metric>, Tile<Metric, T>>;

// Pairs of two tiles are listed as row * kTileBoxes + column, and worked out once they are this
// many.
constexpr int64_t kListedPairs = 512;

// Writes the metric of the listed pairs, of which `list` has whole vectors.
template <class Metric, class T>
__attribute__((noinline)) void fill_listed(const IouProblem& problem,
                                           const ShapeTile<Metric>& row_boxes,
                                           const ShapeTile<Metric>& column_boxes,
                                           const uint32_t* list, int64_t count, int64_t at) {
  using Shape = typename Metric::template Shape<T>;
  constexpr uint32_t kWidth = kTileBoxes;
  T values[kListedPairs + kTileBoxes];
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    const auto firsts =
        gather<Metric::template Shape, T>([&](int lane) BOXOPS_LAMBDA -> const Shape& {
          return row_boxes.shape(list[i + lane] / kWidth);
        });
    const auto seconds =
        gather<Metric::template Shape, T>([&](int lane) BOXOPS_LAMBDA -> const Shape& {
          return column_boxes.shape(list[i + lane] % kWidth);
        });
    store(values + i,
          Metric::value(Metric::measure(firsts), Metric::measure(seconds), Epsilons<Vec<T>>{}));
  }
  const FloatResults out = problem.out;
  const int64_t stride = problem.pairs.columns;
  for (int64_t i = 0; i < count; ++i)
    out.set(at + list[i] / kWidth * stride + list[i] % kWidth, values[i]);
}

// For rotated boxes: zeros, then the pairs whose bounds are not apart.
template <class Metric, class T>
void fill_sparse_block(const IouProblem& problem, const ShapeTile<Metric>& row_boxes, int64_t rows,
                       const ShapeTile<Metric>& column_boxes, int64_t columns, int64_t at) {
  uint32_t list[kListedPairs + kTileBoxes + kListSlack + kLanes<T>];
  int64_t count = 0;
  for (int64_t row = 0; row < rows; ++row) {
    store_zeros(problem.out, at + row * problem.pairs.columns, columns);
    count +=
        column_boxes.list_near(row_boxes.bounds(row), uint32_t(row * kTileBoxes), list + count);
    if (count >= kListedPairs || (row + 1 == rows && count > 0)) {
      for (; count % kLanes<T> != 0; ++count) list[count] = list[count - 1];
      fill_listed<Metric, T>(problem, row_boxes, column_boxes, list, count, at);
      count = 0;
    }
  }
}

template <class Metric, class T>
void fill_matrix(const IouProblem& problem, int threads) {
  const Pairs& pairs = problem.pairs;
  const int64_t rows = pairs.rows, columns = pairs.columns;
  // A task is a band of rows, so that threads do not meet in a page; a few rows are cut across.
  const int64_t wanted = threads == 1 ? 1 : divide_up(2 * threads, pairs.batch.count);
  const int64_t band = lesser(kTileBoxes, greater<int64_t>(divide_up(rows, wanted), 32));
  const int64_t bands = divide_up(rows, band);
  const int64_t span = divide_up(columns, divide_up(wanted, bands) * kTileBoxes) * kTileBoxes;
  const int64_t spans = divide_up(columns, span);

  parallel_for(pairs.batch.count * bands * spans, threads, [&](int64_t task) {
    const int64_t item = task / (bands * spans);
    const int64_t top = task / spans % bands * band, height = lesser(band, rows - top);
    const int64_t begin = task % spans * span, end = lesser(begin + span, columns);
    const Batch::Offsets offsets = pairs.batch.offsets(item);
    Scratch<TileFor<Metric, T>> tiles(2);
    tiles[0].fill(pairs.boxes1, offsets.first, top, height);
    for (int64_t left = begin; left < end; left += kTileBoxes) {
      const int64_t width = lesser(kTileBoxes, end - left);
      tiles[1].fill(pairs.boxes2, offsets.second, left, width);
      const int64_t at = (item * rows + top) * columns + left;
      if constexpr (Metric::kRotated) {
        fill_sparse_block<Metric, T>(problem, tiles[0], height, tiles[1], width, at);
      } else if (columns < tuning::kFewColumns) {
        fill_narrow_block(problem, tiles[0], height, tiles[1], at);
      } else {
        fill_block(problem, tiles[0], height, tiles[1], width, at);
      }
    }
  });
}

template <class Metric, class T>
void fill_aligned(const IouProblem& problem, int threads) {
  const Pairs& pairs = problem.pairs;
  const int64_t bands = divide_up(pairs.rows, kTileBoxes);
  parallel_for(pairs.batch.count * bands, threads, [&](int64_t task) {
    const int64_t item = task / bands, top = task % bands * kTileBoxes;
    const int64_t height = lesser(kTileBoxes, pairs.rows - top);
    const Batch::Offsets offsets = pairs.batch.offsets(item);
    Scratch<Tile<Metric, T>> tiles(2);
    tiles[0].fill(pairs.boxes1, offsets.first, top, height);
    tiles[1].fill(pairs.boxes2, offsets.second, top, height);
    const int64_t at = item * pairs.rows + top;
    const auto epsilons = pairs.epsilons_as<Vec<T>>();
    for (int64_t i = 0, v = 0; i < height; i += kLanes<T>, ++v) {
      const Vec<T> values = Metric::value(tiles[0].vectors[v], tiles[1].vectors[v], epsilons);
      store_results<T>(problem.out, at + i, pairs.loss ? 1 - values : values, height - i);
    }
  });
}

}  // namespace

void run(const IouProblem& problem, int threads) {
  const Pairs& pairs = problem.pairs;
  const int64_t results = pairs.batch.count * pairs.rows * pairs.columns;
  prefer_huge_pages(problem.out.data, results * (problem.out.wide ? 8 : 4));
  with_formula<kOverlap>(pairs.formula, [&]<class Metric, class T>(Chosen<Metric, T>) {
    threads = threads_for(nanoseconds_for<Metric, T>(pairs), threads);
    pairs.aligned ? fill_aligned<Metric, T>(problem, threads)
                  : fill_matrix<Metric, T>(problem, threads);
  });
}

}  // namespace boxops::cpu::BOXOPS_TARGET
