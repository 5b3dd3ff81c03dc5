// Areas, formats, regression and anchors. A tile of boxes is read as packed numbers of the compute
// type, and goes through a plain loop, which the compiler turns into vectors.
#include "cpu/kernels.h"
#include "cpu/packing.h"
#include "cpu/parallel.h"

namespace boxops::cpu::BOXOPS_TARGET {
namespace {

using tuning::kTileBoxes;
using enum Format;

constexpr int64_t kTaskBoxes = 32 * kTileBoxes;

// Calls `run(begin, end)` on runs of `grain`, on threads only if there are two whole ones.
template <class Run>
void share_out(int64_t count, int64_t grain, int threads, const Run& run) {
  parallel_ranges(count, grain, count < 2 * grain ? 1 : threads, run);
}

template <int kWidth, class T>
BOXOPS_INLINE Numbers<T, kWidth> numbers_at(const T* box, int64_t stride = 1) {
  Numbers<T, kWidth> numbers;
  for (int k = 0; k < kWidth; ++k) numbers.at[k] = box[k * stride];
  return numbers;
}

// Writes the numbers `formula(i)` for each box.
template <class T, class Formula>
__attribute__((noinline)) void fill(T* __restrict out, int64_t count, const Formula formula) {
  for (int64_t i = 0; i < count; ++i) {
    const auto results = formula(i);
    constexpr int kCount = sizeof(results) / sizeof(T);
    for (int k = 0; k < kCount; ++k) out[i * kCount + k] = results.at[k];
  }
}

template <class T>
void fill_areas(Format format, Run<T> boxes, int64_t count, T* out) {
  const T* first = boxes.first;
  // With a stride that is a constant, the compiler loads vectors.
  const auto with_strides = [=](auto box_stride, auto stride) {
    if (format != xyxy) {
      return fill(out, count, [=](int64_t i) {
        return Numbers<T, 1>{first[i * box_stride + 2 * stride] *
                             first[i * box_stride + 3 * stride]};
      });
    }
    fill(out, count, [=](int64_t i) {
      const auto [x1, y1, x2, y2] = numbers_at<4>(first + i * box_stride, stride).at;
      return Numbers<T, 1>{area(Box<T>{x1, y1, x2, y2})};
    });
  };
  constexpr std::integral_constant<int, 1> kOne;
  constexpr std::integral_constant<int, 4> kFour;
  if constexpr (!std::is_integral_v<T>) {
    if (format == xyxyxyxy) {
      return fill(out, count, [=](int64_t i) {
        const auto corners = numbers_at<8>(first + i * boxes.box_stride, boxes.coordinate_stride);
        return Numbers<T, 1>{magnitude(signed_area(corners))};
      });
    }
    if (boxes.box_stride == 1) return with_strides(kOne, boxes.coordinate_stride);
  }
  if (boxes.box_stride == 4 && boxes.coordinate_stride == 1) return with_strides(kFour, kOne);
  with_strides(boxes.box_stride, boxes.coordinate_stride);
}

template <Format kValue>
using Known = std::integral_constant<Format, kValue>;

// Calls `run(Known{})` for the one of `kFormats` that `format` is.
template <Format... kFormats, class Run>
BOXOPS_INLINE void with_format(Format format, const Run& run) {
  ((format == kFormats ? run(Known<kFormats>{}) : void()), ...);
}

// Every step but `area`, on the boxes from `first` on.
template <class T>
void fill_boxes(const CoordinateProblem& problem, const T* boxes, const T* anchors, int64_t first,
                int64_t count, T* out) {
  const auto box = [=](int64_t i) BOXOPS_LAMBDA { return numbers_at<4>(boxes + 4 * i); };
  const auto anchor = [=](int64_t i) BOXOPS_LAMBDA { return numbers_at<4>(anchors + 4 * i); };
  const auto convert = [&]<Format kFrom, Format kTo>(Known<kFrom>, Known<kTo>) {
    if constexpr (kFrom != kTo) {
      fill(out, count, [=](int64_t i) { return converted<kFrom, kTo>(box(i)); });
    }
  };
  if constexpr (std::is_integral_v<T>) {
    return problem.from == xyxy ? convert(Known<xyxy>{}, Known<xywh>{})
                                : convert(Known<xywh>{}, Known<xyxy>{});
  } else {
    const T* given = static_cast<const T*>(problem.by_torch[0]);
    const T* sines = static_cast<const T*>(problem.by_torch[1]);
    const auto pair = [=](int64_t i)
                          BOXOPS_LAMBDA { return numbers_at<2>(given + 2 * (first + i)); };
    const auto turn = [&]<Format kFrom, Format kTo>(Known<kFrom>, Known<kTo>) {
      if constexpr (kFrom != kTo) {
        fill(out, count, [=](int64_t i) {
          return turned<kFrom, kTo>(numbers_at<5>(boxes + 5 * i), given[first + i],
                                    sines[first + i]);
        });
      }
    };
    const auto& [weights, clamp] = problem.regression;
    const Regression<T> by{{T(weights[0]), T(weights[1]), T(weights[2]), T(weights[3])}, T(clamp)};
    switch (problem.step) {
      case Step::convert:
        return with_format<xyxy, xywh, cxcywh>(problem.from, [&](auto from) {
          with_format<xyxy, xywh, cxcywh>(problem.to, [&](auto to) { convert(from, to); });
        });
      case Step::rectangle_arguments:
        return fill(out, count,
                    [=](int64_t i) { return first_two_sides(numbers_at<8>(boxes + 8 * i)); });
      case Step::rectangle:
        return fill(out, count,
                    [=](int64_t i) { return rectangle(numbers_at<8>(boxes + 8 * i), pair(i)); });
      case Step::turn_arguments:
        return fill(out, count,
                    [=](int64_t i) { return Numbers<T, 1>{boxes[5 * i + 4] * T(kPi / 180)}; });
      case Step::turn:
        return with_format<cxcywhr, xywhr>(problem.from, [&](auto from) {
          with_format<cxcywhr, xywhr, xyxyxyxy>(problem.to, [&](auto to) { turn(from, to); });
        });
      case Step::encode_arguments:
        return fill(out, count, [=](int64_t i) { return size_ratios(box(i), anchor(i)); });
      case Step::encode:
        return fill(out, count, [=](int64_t i) { return encoded(box(i), anchor(i), pair(i), by); });
      case Step::decode_arguments:
        return fill(out, count, [=](int64_t i) { return growth_exponents(box(i), by); });
      default:
        return fill(out, count, [=](int64_t i) { return decoded(box(i), anchor(i), pair(i), by); });
    }
  }
}

template <class T>
struct Workspace {
  PackedBoxes<T> boxes, anchors;
  T results[kTileBoxes * 8];
};

template <class T>
bool fill_tile(const CoordinateProblem& problem, Workspace<T>& room, int64_t first, int64_t count) {
  const Run<T> boxes = room.boxes.read(problem, problem.boxes, first, count);
  const Run<T> anchors = problem.anchors.values.data
                             ? room.anchors.read(problem, problem.anchors, first, count)
                             : boxes;
  if (!boxes.first || !anchors.first) return false;

  const int64_t at = first * problem.results_per_box, results = count * problem.results_per_box;
  const bool as_computed = problem.out_type == problem.compute;
  T* out = as_computed ? static_cast<T*>(problem.out) + at : room.results;
  problem.step == Step::area ? fill_areas(problem.from, boxes, count, out)
                             : fill_boxes(problem, boxes.first, anchors.first, first, count, out);
  if (as_computed) return true;
  if constexpr (!std::is_same_v<T, float>) {
    if (!is_floating(problem.out_type)) {
      return with_integers({problem.out, problem.out_type},
                           [=]<class Target>(const Target* target) {
                             return narrow(out, results, const_cast<Target*>(target) + at);
                           });
    }
  }
  return widen(out, results, 0, static_cast<float*>(problem.out) + at);
}

template <class T>
bool fill_all(const CoordinateProblem& problem, int threads) {
  bool failed = false;
  const int64_t grain = problem.step == Step::rectangle ? kTileBoxes : kTaskBoxes;  // atan2 is slow
  share_out(problem.count, grain, threads, [&](int64_t begin, int64_t end) {
    Scratch<Workspace<T>> room(1);
    for (int64_t first = begin; first < end; first += kTileBoxes) {
      if (fill_tile(problem, room[0], first, lesser(kTileBoxes, end - first))) continue;
#pragma omp atomic write
      failed = true;
      return;
    }
  });
  return !failed;
}

template <class T>
void fill_grid(const GridProblem& grid, int threads) {
  const int64_t cells = grid.rows * grid.columns, grain = divide_up(kTaskBoxes, grid.per_cell);
  share_out(cells, grain, threads, [&grid](int64_t begin, int64_t end) {
    const GridProblem own = grid;  // a copy that no store can change
    Box<T>* out = static_cast<Box<T>*>(own.out) + begin * own.per_cell;
    int64_t row = begin / own.columns, column = begin % own.columns;
    for (int64_t cell = begin; cell < end; ++cell) {
      const int64_t x = column * own.column_step, y = row * own.row_step;
      for (int64_t i = 0; i < own.per_cell; ++i) {
        const auto [across, down] = own.halves[i];
        *out++ = {T(x - across), T(y - down), T(x + across), T(y + down)};
      }
      if (++column == own.columns) column = 0, ++row;
    }
  });
}

}  // namespace

bool coordinates(const CoordinateProblem& problem, int threads) {
  if (problem.compute == Dtype::i32) return fill_all<int32_t>(problem, threads);
  return problem.compute == Dtype::f32 ? fill_all<float>(problem, threads)
                                       : fill_all<double>(problem, threads);
}

void anchor_grid(const GridProblem& grid, int threads) {
  if (grid.out_type == Dtype::i64) return fill_grid<int64_t>(grid, threads);
  grid.out_type == Dtype::f32 ? fill_grid<float>(grid, threads) : fill_grid<double>(grid, threads);
}

}  // namespace boxops::cpu::BOXOPS_TARGET
