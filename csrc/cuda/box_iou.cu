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
constexpr int kColumnsPerThread = Metric::kCostly ? 1 : 4;

struct Tiling {
  int width;   // threads along a row
  int height;  // rows of a block
  unsigned column_tiles;
};

template <class Metric, class T>
using RowBox = Aligned<typename Metric::template Measured<T>>;

template <class Metric, class T>
constexpr int kMostRows = tuning::kRowBytes / sizeof(RowBox<Metric, T>);

template <class Metric, class T>
using RowBoxes = Numbers<RowBox<Metric, T>, kMostRows<Metric, T>>;

// Calls `use(view)`, with the usual kind of view spelled out: no branch then stands between one
// load and the next, so they overlap.
template <class T, class Use>
__device__ __forceinline__ void with_view(const BoxView& view, Use use) {
  if (std::is_same_v<T, float> && view.packed && view.format == Format::xyxy) {
    return use(BoxView{{view.values.data, Dtype::f32}, view.box_stride, 1, Format::xyxy, true});
  }
  use(view);
}

template <class Metric, class T>
__global__ void __launch_bounds__(kStreamThreads, 1)
    fill_matrix(const __grid_constant__ IouProblem problem, const Tiling tiling) {
  constexpr int kColumns = kColumnsPerThread<Metric>;
  auto& row_boxes = shared_memory<RowBoxes<Metric, T>>().at;
  const Pairs& pairs = problem.pairs;
  const auto epsilons = pairs.epsilons_as<T>();
  const int64_t top = int64_t(blockIdx.x / tiling.column_tiles) * tiling.height;
  const int height = int(lesser<int64_t>(tiling.height, pairs.rows - top));
  const int x = threadIdx.x % tiling.width, y = threadIdx.x / tiling.width;
  const int stacked = kStreamThreads / tiling.width;
  // Where rows do not start on 16 bytes, a thread's columns are spread out, so that each single
  // store is still contiguous across the warp.
  const bool adjacent = kColumns == 4 && pairs.columns % 4 == 0;
  const int gap = adjacent ? 1 : tiling.width;
  const int64_t left = int64_t(blockIdx.x % tiling.column_tiles) * tiling.width * kColumns +
                       (adjacent ? x * kColumns : x);
  const bool active = y < stacked && left < pairs.columns;

  for (int64_t item = blockIdx.y; item < pairs.batch.count; item += gridDim.y) {
    const Batch::Offsets offsets = pairs.batch.offsets(item);
    typename Metric::template Measured<T> columns[kColumns];
    with_view<T>(pairs.boxes2, [&](const BoxView& view) {
      BOXOPS_UNROLL
      for (int c = 0; c < kColumns; ++c) {
        columns[c] =
            measured<Metric, T>(view, offsets.second, lesser(left + c * gap, pairs.columns - 1));
      }
    });
    if (item != blockIdx.y) __syncthreads();
    with_view<T>(pairs.boxes1, [&](const BoxView& view) {
      constexpr int kOwn = (kMostRows<Metric, T> + kStreamThreads - 1) / kStreamThreads;
      const auto row_of = [](int k) { return int(threadIdx.x) + k * kStreamThreads; };
      typename Metric::template Shape<T> shapes[kOwn];
      BOXOPS_UNROLL
      for (int k = 0; k < kOwn; ++k) {
        if (row_of(k) < height)
          shapes[k] =
              Metric::template load<T>(view, offsets.first + (top + row_of(k)) * view.box_stride);
      }
      BOXOPS_UNROLL
      for (int k = 0; k < kOwn; ++k) {
        if (row_of(k) < height) row_boxes[row_of(k)].value = Metric::measure(shapes[k]);
      }
    });
    __syncthreads();

    if (!active) continue;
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
  const Tiling tiling{width, int(height), unsigned(column_tiles)};
  launch<RowBoxes<Metric, T>>(fill_matrix<Metric, T>, row_tiles * column_tiles,
                              lesser<int64_t>(pairs.batch.count, tuning::kMostBlocks),
                              kStreamThreads, context, problem, tiling);
}

}  // namespace

void box_iou(const IouProblem& problem, Context& context) {
  with_formula(problem.pairs.formula,
               [&](auto chosen) { launch_box_iou(problem, context, chosen); });
}

}  // namespace boxops::cuda
