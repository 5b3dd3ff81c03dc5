// The metric of pairs of boxes. A task measures a tile's boxes once, then fills its part of the
// matrix a row at a time, with the row's box in every lane and a vector of columns beside it.
#include "cpu/pair_queue.h"
#include "cpu/parallel.h"
#include "cpu/reader.h"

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

// Up to `kTileBoxes` shapes, and their bounds as floats, which keep their order.
template <class Metric, class T>
struct ShapeTile {
  typename Metric::template Shape<T> shapes[kTileBoxes];
  Box<Vec<float>> bounds[kTileBoxes / kLanes<float>];  // NaN for a shape with a NaN

  __attribute__((noinline)) void fill(const BoxView& view, int64_t offset, int64_t first,
                                      int64_t count) {
    Box<float> each[kTileBoxes];
    for (int64_t i = 0; i < count; ++i) {
      shapes[i] = Metric::template load<T>(view, offset + (first + i) * view.box_stride);
    }
    for (int64_t i = 0; i < count; ++i) {
      const auto measured = Metric::measure(shapes[i]);
      const auto& box = measured.box;
      each[i] = {float(box.x1), float(box.y1), float(box.x2), float(box.y2)};
      if (measured.area != measured.area) each[i] = {NAN, NAN, NAN, NAN};
    }
    for (int64_t i = 0; i < divide_up(count, 64) * 64; i += kLanes<float>) {
      bounds[i / kLanes<float>] = gather<Box, float>(record_reader<float>(each, 0, 4), i, count);
    }
  }
};

template <class Metric, class T>
using TileFor = std::conditional_t<Metric::kRotated, ShapeTile<Metric, T>, Tile<Metric, T>>;

// For rotated boxes: zeros, then the pairs whose bounds are not apart.
template <class Metric, class T>
void fill_sparse_block(const IouProblem& problem, const ShapeTile<Metric, T>& row_boxes,
                       int64_t rows, const ShapeTile<Metric, T>& column_boxes, int64_t columns,
                       int64_t at) {
  const FloatResults out = problem.out;
  auto pairs = pair_queue<Metric, T>([=](int64_t place, T overlap) { out.set(place, overlap); });
  for (int64_t row = 0; row < rows; ++row, at += problem.pairs.columns) {
    store_zeros(out, at, columns);
    const auto own = splat_lane<float>(row_boxes.bounds[row / kLanes<float>], row % kLanes<float>);
    uint32_t near[kTileBoxes + kListSlack];
    int64_t count = 0;
    for (int64_t first = 0; first < columns; first += 64) {
      uint64_t apart = 0;
      for (int i = 0; i < 64; i += kLanes<float>) {
        const auto& others = column_boxes.bounds[uint64_t(first + i) / kLanes<float>];
        apart |= bits((own.x1 > others.x2) | (others.x1 > own.x2) | (own.y1 > others.y2) |
                      (others.y1 > own.y2))
                 << i;
      }
      count += list_bits(~apart & low_bits(columns - first), uint32_t(first), near + count);
    }
    for (int64_t i = 0; i < count; ++i) {
      pairs.add(row_boxes.shapes[row], column_boxes.shapes[near[i]], at + near[i]);
    }
  }
  pairs.flush();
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
        fill_sparse_block(problem, tiles[0], height, tiles[1], width, at);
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
    Scratch<TileFor<Metric, T>> tiles(2);
    tiles[0].fill(pairs.boxes1, offsets.first, top, height);
    tiles[1].fill(pairs.boxes2, offsets.second, top, height);
    const int64_t at = item * pairs.rows + top;
    if constexpr (Metric::kRotated) {
      auto queue =
          pair_queue<Metric, T>([&](int64_t i, T value) { problem.out.set(at + i, value); });
      for (int64_t i = 0; i < height; ++i) queue.add(tiles[0].shapes[i], tiles[1].shapes[i], i);
      queue.flush();
    } else {
      const auto epsilons = pairs.epsilons_as<Vec<T>>();
      for (int64_t i = 0, v = 0; i < height; i += kLanes<T>, ++v) {
        const Vec<T> values = Metric::value(tiles[0].vectors[v], tiles[1].vectors[v], epsilons);
        store_results<T>(problem.out, at + i, pairs.loss ? 1 - values : values, height - i);
      }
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
