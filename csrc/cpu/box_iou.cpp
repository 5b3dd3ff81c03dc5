// The pairwise matrix. A task measures a tile's boxes once, then fills the tile a row at a time,
// with the row's box in every lane and a vector of columns beside it.
#include "cpu/kernels.h"
#include "cpu/parallel.h"
#include "cpu/reader.h"
#include "cpu/tuning.h"

namespace boxops::cpu::BOXOPS_TARGET {
namespace {

using tuning::kTileBoxes;

// Up to `kTileBoxes` boxes, a vector at a time. Spare lanes repeat the last box.
template <class Metric, class T>
struct Side {
  typename Metric::template Measured<Vec<T>> vectors[kTileBoxes / kLanes<T>];

  void fill(const BoxView& view, int64_t offset, int64_t count) {
    with_reader<Metric, T>(view, offset, [&](auto read) {
      for (int64_t i = 0; i < count; i += kLanes<T>) {
        vectors[i / kLanes<T>] = Metric::measure(gather<Metric::template Shape, T>(
            [&](int lane) { return read(lesser(i + lane, count - 1)); }));
      }
    });
  }
};

template <class Metric, class T, class Out>
void fill_tile(const Side<Metric, T>& side1, int64_t rows, const Side<Metric, T>& side2,
               int64_t columns, Out* out, int64_t out_stride) {
  constexpr int kStep = kLanes<T>;
  const int64_t whole = columns / kStep, rest = columns % kStep;
  // Where rows follow each other, a row's last vector may spill into the next, which overwrites it.
  const int64_t may_spill = out_stride == columns ? rows - divide_up(kStep - rest, columns) : 0;
  for (int64_t row = 0; row < rows; ++row, out += out_stride) {
    const auto box = splat_lane<T>(side1.vectors[uint64_t(row) / kStep], uint64_t(row) % kStep);
    const auto values = [&](int64_t v) __attribute__((always_inline)) {
      return __builtin_convertvector(Metric::value(box, side2.vectors[v]), Vec<Out, kStep>);
    };
    const int64_t vectors = whole + (rest && row < may_spill);
    for (int64_t v = 0; v < vectors; ++v) store(out + v * kStep, values(v));
    if (rest && row >= may_spill) {
      const auto last = values(whole);
      memcpy(out + whole * kStep, &last, rest * sizeof(Out));
    }
  }
}

template <class Metric, class T, class Out>
void fill_matrix(const IouProblem& problem, int threads) {
  const int64_t rows = problem.rows, columns = problem.columns;
  const int64_t pairs = problem.batch.count * rows * columns;
  prefer_huge_pages(problem.out, pairs * sizeof(Out));
  if (pairs < tuning::kParallelPairs) threads = 1;

  // A task is a band of rows, so that threads do not meet in a page; a few rows are cut across.
  const int64_t wanted = threads == 1 ? 1 : divide_up(2 * threads, problem.batch.count);
  const int64_t band = lesser(kTileBoxes, greater<int64_t>(divide_up(rows, wanted), 32));
  const int64_t bands = divide_up(rows, band);
  const int64_t span = divide_up(columns, divide_up(wanted, bands) * kTileBoxes) * kTileBoxes;
  const int64_t spans = divide_up(columns, span);

  parallel_for(problem.batch.count * bands * spans, threads, [&](int64_t task) {
    const int64_t item = task / (bands * spans);
    const int64_t top = task / spans % bands * band, height = lesser(band, rows - top);
    const int64_t begin = task % spans * span, end = lesser(begin + span, columns);
    const Batch::Offsets offsets = problem.batch.offsets(item);
    Out* out = static_cast<Out*>(problem.out) + (item * rows + top) * columns;

    Scratch<Side<Metric, T>> sides(2);
    sides[0].fill(problem.boxes1, offsets.first + top * problem.boxes1.box_stride, height);
    for (int64_t left = begin; left < end; left += kTileBoxes) {
      const int64_t width = lesser(kTileBoxes, end - left);
      sides[1].fill(problem.boxes2, offsets.second + left * problem.boxes2.box_stride, width);
      fill_tile(sides[0], height, sides[1], width, out + left, columns);
    }
  });
}

}  // namespace

void box_iou(const IouProblem& problem, int threads) {
  with_formula(problem.formula, [&]<class Metric, class T>(Chosen<Metric, T>) {
    if (problem.wide_out) return fill_matrix<Metric, T, T>(problem, threads);
    fill_matrix<Metric, T, float>(problem, threads);
  });
}

}  // namespace boxops::cpu::BOXOPS_TARGET
