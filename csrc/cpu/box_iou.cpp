// The metric of pairs of boxes. A task measures a tile's boxes once, then fills its part of the
// matrix a row at a time, with the row's box in every lane and a vector of columns beside it.
#include "cpu/kernels.h"
#include "cpu/parallel.h"
#include "cpu/reader.h"

namespace boxops::cpu::BOXOPS_TARGET {
namespace {

using tuning::kTileBoxes;

// Stores the first `count` lanes.
template <class T>
BOXOPS_INLINE void store_results(const Results& out, int64_t at, Vec<T> values, int64_t count) {
  const auto put = [=](auto* target, auto lanes) BOXOPS_LAMBDA {
    if (count >= kLanes<T>) return store(target + at, lanes);
    memcpy(target + at, &lanes, count * sizeof(*target));
  };
  if (sizeof(T) == 8 && out.wide) return put(static_cast<T*>(out.data), values);
  put(static_cast<float*>(out.data), __builtin_convertvector(values, Vec<float, kLanes<T>>));
}

template <class Metric, class T>
void fill_block(const IouProblem& problem, const Tile<Metric, T>& row_boxes, int64_t rows,
                const Tile<Metric, T>& column_boxes, int64_t columns, int64_t at) {
  constexpr int kStep = kLanes<T>;
  const auto epsilons = problem.pairs.epsilons_as<Vec<T>>();
  const Results out = problem.out;
  const int64_t stride = problem.pairs.columns, whole = columns / kStep, rest = columns % kStep;
  // Where rows follow each other, a row's last vector may spill into the next, which overwrites it.
  const int64_t may_spill = stride == columns ? rows - 1 : 0;
  for (int64_t row = 0; row < rows; ++row, at += stride) {
    const auto box = row_boxes.everywhere(row);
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

// For too few columns to fill a vector: a column's box in every lane, and a vector of rows beside
// it.
template <class Metric, class T>
void fill_narrow_block(const IouProblem& problem, const Tile<Metric, T>& row_boxes, int64_t rows,
                       const Tile<Metric, T>& column_boxes, int64_t at) {
  const auto epsilons = problem.pairs.epsilons_as<Vec<T>>();
  const Results out = problem.out;
  for (int64_t column = 0, columns = problem.pairs.columns; column < columns; ++column) {
    const auto box = column_boxes.everywhere(column);
    T values[kTileBoxes];
    for (int64_t row = 0; row < rows; row += kLanes<T>) {
      store(values + row,
            Metric::value(row_boxes.vectors[uint64_t(row) / kLanes<T>], box, epsilons));
    }
    for (int64_t row = 0; row < rows; ++row) out.set(at + row * columns + column, values[row]);
  }
}

// For a metric too costly to waste lanes on: zeros, then the pairs whose bounds meet, packed into
// full vectors. Bounds are compared as floats, which keep their order; a box with a NaN meets all.
template <class Metric, class T>
void fill_sparse_block(const IouProblem& problem, const Tile<Metric, T>& row_boxes, int64_t rows,
                       const Tile<Metric, T>& column_boxes, int64_t columns, int64_t at) {
  constexpr int kStep = kLanes<T>;
  const auto bounds_of = [](const auto& measured) {
    const auto& [x1, y1, x2, y2] = measured.box;
    if (measured.area != measured.area) return Box<float>{NAN, NAN, NAN, NAN};
    return Box<float>{float(x1), float(y1), float(x2), float(y2)};
  };
  Box<Vec<float>> bounds[kTileBoxes / kLanes<float>];
  for (int64_t i = 0; i < divide_up(columns, 64) * 64; i += kLanes<float>) {
    bounds[i / kLanes<float>] = gather<Box, float>(
        [&](int lane) { return bounds_of(column_boxes.at(lesser(i + lane, columns - 1))); });
  }

  const Results out = problem.out;
  const int64_t bytes = out.wide ? 8 : 4;
  for (int64_t row = 0; row < rows; ++row, at += problem.pairs.columns) {
    memset(static_cast<char*>(out.data) + at * bytes, 0, columns * bytes);
    const auto own = splat_record<Box>(bounds_of(row_boxes.at(row)));
    uint32_t near[kTileBoxes + kListSlack];
    int64_t count = 0;
    for (int64_t first = 0; first < columns; first += 64) {
      uint64_t apart = 0;
      for (int i = 0; i < 64; i += kLanes<float>) {
        const auto& others = bounds[uint64_t(first + i) / kLanes<float>];
        apart |= bits((own.x1 > others.x2) | (others.x1 > own.x2) | (own.y1 > others.y2) |
                      (others.y1 > own.y2))
                 << i;
      }
      count += list_bits(~apart & low_bits(columns - first), uint32_t(first), near + count);
    }
    const auto box = row_boxes.everywhere(row);
    for (int64_t first = 0; first < count; first += kStep) {
      const auto others = gather<Metric::template Measured, T>(
          [&](int lane) { return column_boxes.at(near[lesser(first + lane, count - 1)]); });
      const Vec<T> values = Metric::value(box, others, Epsilons<Vec<T>>{});
      for (int lane = 0; lane < lesser<int64_t>(kStep, count - first); ++lane)
        out.set(at + near[first + lane], values[lane]);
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
    Scratch<Tile<Metric, T>> tiles(2);
    tiles[0].fill(pairs.boxes1, offsets.first, top, height);
    for (int64_t left = begin; left < end; left += kTileBoxes) {
      const int64_t width = lesser(kTileBoxes, end - left);
      tiles[1].fill(pairs.boxes2, offsets.second, left, width);
      const int64_t at = (item * rows + top) * columns + left;
      if constexpr (Metric::kCostly) {
        fill_sparse_block(problem, tiles[0], height, tiles[1], width, at);
      } else if (columns < kLanes<T>) {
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
  const auto epsilons = pairs.epsilons_as<Vec<T>>();
  const int64_t bands = divide_up(pairs.rows, kTileBoxes);
  parallel_for(pairs.batch.count * bands, threads, [&](int64_t task) {
    const int64_t item = task / bands, top = task % bands * kTileBoxes;
    const int64_t height = lesser(kTileBoxes, pairs.rows - top);
    const Batch::Offsets offsets = pairs.batch.offsets(item);
    Scratch<Tile<Metric, T>> tiles(2);
    tiles[0].fill(pairs.boxes1, offsets.first, top, height);
    tiles[1].fill(pairs.boxes2, offsets.second, top, height);
    for (int64_t i = 0, v = 0; i < height; i += kLanes<T>, ++v) {
      const Vec<T> values = Metric::value(tiles[0].vectors[v], tiles[1].vectors[v], epsilons);
      store_results<T>(problem.out, item * pairs.rows + top + i, pairs.loss ? 1 - values : values,
                       height - i);
    }
  });
}

}  // namespace

void box_iou(const IouProblem& problem, int threads) {
  const Pairs& pairs = problem.pairs;
  const int64_t results = pairs.batch.count * pairs.rows * pairs.columns;
  prefer_huge_pages(problem.out.data, results * (problem.out.wide ? 8 : 4));
  threads = threads_for(pairs, threads);
  with_formula(pairs.formula, [&]<class Metric, class T>(Chosen<Metric, T>) {
    pairs.aligned ? fill_aligned<Metric, T>(problem, threads)
                  : fill_matrix<Metric, T>(problem, threads);
  });
}

}  // namespace boxops::cpu::BOXOPS_TARGET
