// The metric of pairs of boxes.
//
// For a matrix, each thread keeps four columns in registers and writes them in one 16-byte store
// for each of its rows, whose boxes come from shared memory. A block is as many threads wide as the
// matrix allows, and stacks the rest on following rows: a narrow matrix is written in one
// contiguous stream.
#include "cuda/device.cuh"

namespace boxops::cuda {
namespace {

using tuning::kStreamThreads;

template <class Metric>
constexpr int kColumnsPerThread = Metric::kRotated ? 1 : 4;

struct Tiling {
  int width;   // threads along a row
  int height;  // rows of a block
  unsigned row_tiles, column_tiles;
};

template <class Metric, class T>
using RowBox = Aligned<typename Metric::template Measured<T>>;

template <class Metric, class T>
constexpr int kMostRows = tuning::kRowBytes / sizeof(RowBox<Metric, T>);

template <class Metric, class T>
using RowBoxes = Numbers<RowBox<Metric, T>, kMostRows<Metric, T>>;

// Calls `use(boxes1, boxes2)`, with the usual kind of view spelled out: no branch then stands
// between one load and the next, so they overlap.
template <class T, class Use>
__device__ __forceinline__ void with_views(const Pairs& pairs, Use use) {
  const BoxView &first = pairs.boxes1, &second = pairs.boxes2;
  if (std::is_same_v<T, float> && first.packed && second.packed && first.format == Format::xyxy) {
    const auto plain = [](const BoxView& view) {
      return BoxView{{view.values.data, Dtype::f32}, view.box_stride, 1, Format::xyxy, true};
    };
    return use(plain(first), plain(second));
  }
  use(first, second);
}

template <class Metric, class T>
__global__ void __launch_bounds__(kStreamThreads, 1)
    fill_matrix(const __grid_constant__ IouProblem problem, const Tiling tiling) {
  constexpr int kColumns = kColumnsPerThread<Metric>;
  auto& row_boxes = shared_memory<RowBoxes<Metric, T>>().at;
  const Pairs& pairs = problem.pairs;
  const auto epsilons = pairs.epsilons_as<T>();
  const unsigned band = blockIdx.x / tiling.column_tiles;
  const int64_t item = band / tiling.row_tiles,
                top = int64_t(band % tiling.row_tiles) * tiling.height;
  const int height = int(lesser<int64_t>(tiling.height, pairs.rows - top));
  const int x = threadIdx.x % tiling.width, y = threadIdx.x / tiling.width;
  const int stacked = kStreamThreads / tiling.width;
  // Where rows do not start on 16 bytes, a thread's columns are spread out, so that each single
  // store is still contiguous across the warp.
  const bool adjacent = kColumns == 4 && pairs.columns % 4 == 0;
  const int gap = adjacent ? 1 : tiling.width;
  const int64_t left = int64_t(blockIdx.x % tiling.column_tiles) * tiling.width * kColumns +
                       (adjacent ? x * kColumns : x);

  const Batch::Offsets offsets = pairs.batch.offsets(item);
  typename Metric::template Measured<T> columns[kColumns];
  with_views<T>(pairs, [&](const BoxView& first, const BoxView& second) {
    const auto row_shape = [&](int row) {
      return Metric::template load<T>(first, offsets.first + (top + row) * first.box_stride);
    };
    const auto own_row = row_shape(lesser(int(threadIdx.x), height - 1));
    BOXOPS_UNROLL
    for (int c = 0; c < kColumns; ++c) {
      columns[c] =
          measured<Metric, T>(second, offsets.second, lesser(left + c * gap, pairs.columns - 1));
    }
    if (int(threadIdx.x) < height) row_boxes[threadIdx.x].value = Metric::measure(own_row);
    for (int row = threadIdx.x + kStreamThreads; row < height; row += kStreamThreads) {
      row_boxes[row].value = Metric::measure(row_shape(row));
    }
  });
  __syncthreads();

  if (y >= stacked || left >= pairs.columns) return;
  const auto write_rows = [&](auto* out, auto store) {
    out += (item * pairs.rows + top + y) * pairs.columns + left;
    const int64_t step = stacked * pairs.columns;
    for (int row = y; row < height; row += stacked, out += step) {
      const RowBox<Metric, T> box = row_boxes[row];
      Numbers<std::remove_pointer_t<decltype(out)>, kColumns> values;
      BOXOPS_UNROLL
      for (int c = 0; c < kColumns; ++c)
        values.at[c] = Metric::value(box.value, columns[c], epsilons);
      store(out, values);
    }
  };
  const auto write_to = [&](auto* out) {
    if (adjacent) {
      return write_rows(out, [](auto* at, auto values) {
        *reinterpret_cast<Aligned<decltype(values)>*>(at) = {values};
      });
    }
    const int64_t room = pairs.columns - left;
    write_rows(out, [=](auto* at, auto values) {
      BOXOPS_UNROLL
      for (int c = 0; c < kColumns; ++c) {
        if (c * gap < room) at[c * gap] = values.at[c];
      }
    });
  };
  if (sizeof(T) == 8 && problem.out.wide) {
    write_to(static_cast<T*>(problem.out.data));
  } else {
    write_to(static_cast<float*>(problem.out.data));
  }
}

template <class Metric, class T>
__global__ void __launch_bounds__(kStreamThreads, 1)
    fill_aligned(const __grid_constant__ IouProblem problem) {
  const Pairs& pairs = problem.pairs;
  each_item(pairs.batch.count * pairs.rows, [&](int64_t i) {
    const int64_t item = quotient(i, pairs.rows), row = i - item * pairs.rows;
    const Batch::Offsets offsets = pairs.batch.offsets(item);
    const T value = Metric::value(measured<Metric, T>(pairs.boxes1, offsets.first, row),
                                  measured<Metric, T>(pairs.boxes2, offsets.second, row),
                                  pairs.epsilons_as<T>());
    problem.out.set(i, pairs.loss ? 1 - value : value);
  });
}

template <class Metric, class T>
void launch_box_iou(const IouProblem& problem, Context& context, Chosen<Metric, T>) {
  const Pairs& pairs = problem.pairs;
  if (pairs.aligned) {
    return launch_for_each(fill_aligned<Metric, T>, pairs.batch.count * pairs.rows, context,
                           problem);
  }
  const int64_t threads_across = divide_up(pairs.columns, kColumnsPerThread<Metric>);
  const int64_t column_tiles = divide_up(threads_across, kStreamThreads);
  // Tiles of equal width, in whole warps if there are several.
  const int unit = column_tiles > 1 ? kWarp : 1;
  const int width = int(divide_up(threads_across, column_tiles * unit)) * unit;
  // Tall blocks read their columns less often, but there must be enough blocks to fill the GPU.
  const int stacked = kStreamThreads / width;
  const int64_t wanted_tiles =
      greater<int64_t>(tuning::kWantedBlocks / (column_tiles * pairs.batch.count), 1);
  const int64_t tallest = lesser(stacked * tuning::kRowsPerThread, kMostRows<Metric, T>);
  const int64_t height = lesser(tallest, divide_up(pairs.rows, wanted_tiles * stacked) * stacked);
  const int64_t row_tiles = divide_up(pairs.rows, height);
  const Tiling tiling{width, int(height), unsigned(row_tiles), unsigned(column_tiles)};
  launch<RowBoxes<Metric, T>>(fill_matrix<Metric, T>, pairs.batch.count * row_tiles * column_tiles,
                              1, kStreamThreads, context, problem, tiling);
}

}  // namespace

void run(const IouProblem& problem, Context& context) {
  with_formula<kOverlap>(problem.pairs.formula,
                         [&](auto chosen) { launch_box_iou(problem, context, chosen); });
}

}  // namespace boxops::cuda
