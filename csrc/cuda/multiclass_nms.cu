// multiclass_nms, with no step on the host. Once the candidates are listed, a block for each image
// takes the best that fit in shared memory, sorts and suppresses them, and goes back for more until
// the output is full.
#include "cuda/candidates.cuh"
#include "cuda/suppress.cuh"

namespace boxops::cuda {
namespace {

using Metric = Iou<Upright>;

template <class T, class Key>
struct ImageShared {
  Item<Key> items[kTile];
  Rows<Metric, T, kStepRows> rows;
  RivalWords rivals[kStepRows];
  Decisions decisions;
  unsigned found;
};

// Of every `stride`th item of the list, copies those in (after, cut] to shared memory while there
// is room, and sorts them. Returns how many there were.
template <class Shared, class Key>
__device__ __forceinline__ unsigned collect(Shared& shared, const Item<Key>* __restrict__ list,
                                            int64_t count, int64_t stride, Item<Key> after,
                                            Item<Key> cut) {
  constexpr int kLoads = 64 / sizeof(Item<Key>);
  if (threadIdx.x == 0) shared.found = 0;
  __syncthreads();
  for (int64_t first = threadIdx.x * stride; first < count;
       first += kLoads * kSuppressThreads * stride) {
    Item<Key> items[kLoads];
    BOXOPS_UNROLL
    for (int k = 0; k < kLoads; ++k) {
      const int64_t i = first + k * kSuppressThreads * stride;
      items[k] = i < count ? list[i] : after;
    }
    BOXOPS_UNROLL
    for (int k = 0; k < kLoads; ++k) {
      if (!(after < items[k]) || cut < items[k]) continue;
      const unsigned place = atomicAdd(&shared.found, 1u);
      if (place < kTile) shared.items[place] = items[k];
    }
  }
  __syncthreads();
  const unsigned found = shared.found;
  block_sort(shared.items, int(lesser<unsigned>(found, kTile)));
  return found;
}

// Puts the next best candidates after `after` in shared memory, in order, and returns how many: at
// least one of the `left` there are. Samples of the list narrow a cut until what is before it fits.
// Inlined, it would leave the kernel short of registers.
template <class Shared, class Key>
__device__ __attribute__((noinline)) int next_best(Shared& shared, const Item<Key>* list,
                                                   int64_t count, int64_t left, Item<Key> after) {
  constexpr int kLeastSamples = 8;
  Item<Key> cut = last_item<Key>();
  for (int64_t expected = left;;) {
    const int64_t stride = greater<int64_t>(divide_up(expected, kTile), 1);
    const unsigned found = collect(shared, list, count, stride, after, cut);
    if (stride == 1 && found <= kTile) return int(found);
    expected = found * stride;
    if (expected <= kTile || found <= kLeastSamples) continue;
    const int held = int(lesser<unsigned>(found, kTile));
    const int samples = greater(int(held * (kTile / 2) / expected), kLeastSamples);
    cut = shared.items[samples - 1];
    expected = expected * samples / held;
  }
}

template <class T, class Wide>
__global__ void __launch_bounds__(kSuppressThreads, 1)
    suppress_images(const __grid_constant__ MulticlassProblem problem,
                    const Candidates<KeyOf<Wide>> list) {
  using Key = KeyOf<Wide>;
  auto& shared = shared_memory<ImageShared<T, Key>>();
  const int64_t image = blockIdx.x, listed = list.counts[image];
  const int64_t wanted = lesser(listed, problem.max_candidates);
  const Rivals rivals{shared.rivals, kStepRows};
  // The output is the list of kept boxes.
  KeptBoxes<Metric, T> kept{
      static_cast<Aligned<Box<T>>*>(problem.out.boxes.data) + image * problem.max_output,
      problem.out.labels + image * problem.max_output, 0, !problem.class_agnostic};
  Item<Key> after{0, 0};  // no score has the key 0
  for (int64_t done = 0; done < wanted && kept.count < problem.max_output;) {
    const int count = int(lesser<int64_t>(
        next_best(shared, list.items + image * list.room, listed, listed - done, after),
        wanted - done));
    after = shared.items[count - 1];
    done += count;
    for (int first = 0; first < count && kept.count < problem.max_output; first += kStepRows) {
      const Item<Key>* items = shared.items + first;
      const int rows = lesser(kStepRows, count - first);
      const auto candidate = [&](int row) {
        return Candidate<Box<T>>{candidate_box<T>(problem, image, items[row].index),
                                 items[row].index % uint32_t(problem.classes)};
      };
      mark_rivals(shared.rows, 0, rows, candidate, kept, T(problem.iou_threshold), rivals);
      __syncthreads();
      const int fresh = resolve<1>(shared.decisions, rivals, rows, [&](int place, int row) {
        const int64_t slot = int64_t(kept.count) + place;
        if (slot >= problem.max_output) return;
        write_detection<T, Wide>(problem, image, slot, items[row].index, candidate(row).shape);
      });
      kept.count = int(lesser(int64_t(kept.count) + fresh, problem.max_output));
    }
  }
  if (threadIdx.x == 0) problem.out.counts[image] = kept.count;
  for (int64_t slot = int64_t(kept.count) + threadIdx.x; slot < problem.max_output;
       slot += kSuppressThreads) {
    write_padding<T, Wide>(problem, image, slot);
  }
}

template <class T, class Score>
void launch_images(const MulticlassProblem& problem, Context& context) {
  launch<ImageShared<T, KeyOf<Score>>>(suppress_images<T, Widened<Score>>, problem.images, 1,
                                       kSuppressThreads, context, problem,
                                       list_candidates<Score>(problem, context));
}

template <class Score>
void launch_for(const MulticlassProblem& problem, Context& context) {
  if (problem.formula.wide) return launch_images<double, Score>(problem, context);
  launch_images<float, Score>(problem, context);
}

}  // namespace

void run(const MulticlassProblem& problem, Context& context) {
  if (problem.scores.dtype == Dtype::f32) return launch_for<float>(problem, context);
  if (problem.scores.dtype == Dtype::f16) return launch_for<Float16>(problem, context);
  if (problem.scores.dtype == Dtype::bf16) return launch_for<BFloat16>(problem, context);
  launch_for<double>(problem, context);
}

}  // namespace boxops::cuda
