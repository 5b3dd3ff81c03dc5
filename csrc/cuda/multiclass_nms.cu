// multiclass_nms, with no step on the host. Once the candidates are listed, a block for each image
// takes the best that fit in shared memory, sorts and suppresses them, and goes back for more until
// the output is full.
#include "cuda/candidates.cuh"
#include "cuda/suppress.cuh"

namespace boxops::cuda {
namespace {

// The candidates that are decided at a time. Rotated ones take more shared memory each.
template <class Metric>
constexpr int kRowsAtOnce = Metric::kRotated ? kStepRows / 2 : kStepRows;

// Where each image keeps the shapes of its kept boxes.
template <class Metric, class T>
struct KeptShapes {
  Aligned<typename Metric::template Shape<T>>* shapes;  // [images, room]
  int64_t room;
};

template <class Metric, class T, class Key>
struct ImageShared {
  Item<Key> items[kTile];
  Rows<Metric, T, kRowsAtOnce<Metric>> rows;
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

template <class Metric, class T, class Wide>
__global__ void __launch_bounds__(kSuppressThreads, 1)
    suppress_images(const __grid_constant__ MulticlassProblem problem,
                    const Candidates<KeyOf<Wide>> list, const KeptShapes<Metric, T> store) {
  using Key = KeyOf<Wide>;
  auto& shared = shared_memory<ImageShared<Metric, T, Key>>();
  const int64_t image = blockIdx.x;
  const int listed = int(list.counts[image]), wanted = lesser(listed, int(problem.max_candidates));
  const Rivals rivals{shared.rivals, kStepRows};
  KeptBoxes<Metric, T> kept{store.shapes + image * store.room,
                            problem.out.labels + image * problem.max_output, 0,
                            !problem.class_agnostic};
  Item<Key> after{0, 0};  // no score has the key 0
  for (int done = 0; done < wanted && kept.count < problem.max_output;) {
    const int count =
        lesser(next_best(shared, list.items + image * list.room, listed, listed - done, after),
               wanted - done);
    for (int first = 0; first < count && kept.count < problem.max_output;
         first += kRowsAtOnce<Metric>) {
      const Item<Key>* items = shared.items + first;
      const int rows = lesser(kRowsAtOnce<Metric>, count - first);
      const auto candidate = [&](int row) {
        return Candidate<typename Metric::template Shape<T>>{
            Metric::template load<T>(problem.boxes,
                                     candidate_offset(problem, image, items[row].index)),
            items[row].index % uint32_t(problem.classes)};
      };
      mark_rivals(shared.rows, 0, rows, candidate, kept, T(problem.iou_threshold), rivals);
      __syncthreads();
      const int fresh = resolve<1>(shared.decisions, rivals, rows, [&](int place, int row) {
        const int64_t slot = int64_t(kept.count) + place;
        if (slot >= problem.max_output) return;
        kept.shapes[slot].value = candidate(row).shape;
        write_detection<Wide>(problem, image, slot, items[row].index);
        if constexpr (Metric::kRotated) copy_rotated_box(problem, image, slot, items[row].index);
      });
      kept.count = int(lesser(int64_t(kept.count) + fresh, problem.max_output));
    }
    after = shared.items[count - 1];
    done += count;
  }
  if (threadIdx.x == 0) problem.out.counts[image] = kept.count;
  for (int64_t slot = int64_t(kept.count) + threadIdx.x; slot < problem.max_output;
       slot += kSuppressThreads) {
    write_padding<Metric::kRotated, T, Wide>(problem, image, slot);
  }
}

template <class Score, class Metric, class T>
void launch_images(const MulticlassProblem& problem, Context& context, Chosen<Metric, T>) {
  using Shape = Aligned<typename Metric::template Shape<T>>;
  // An upright box's shape is what the output holds.
  KeptShapes<Metric, T> store{static_cast<Shape*>(problem.out.boxes.data), problem.max_output};
  if (Metric::kRotated) {
    store.room = lesser(problem.max_output, greater<int64_t>(problem.max_candidates, 1));
    store.shapes = context.take<Shape>(problem.images * store.room);
  }
  launch<ImageShared<Metric, T, KeyOf<Score>>>(
      suppress_images<Metric, T, Widened<Score>>, problem.images, 1, kSuppressThreads, context,
      problem, list_candidates<Score>(problem, context), store);
}

template <class Score>
void launch_for(const MulticlassProblem& problem, Context& context) {
  with_formula<kSuppression>(problem.formula,
                             [&](auto chosen) { launch_images<Score>(problem, context, chosen); });
}

}  // namespace

void run(const MulticlassProblem& problem, Context& context) {
  if (problem.scores.dtype == Dtype::f32) return launch_for<float>(problem, context);
  if (problem.scores.dtype == Dtype::f16) return launch_for<Float16>(problem, context);
  if (problem.scores.dtype == Dtype::bf16) return launch_for<BFloat16>(problem, context);
  launch_for<double>(problem, context);
}

}  // namespace boxops::cuda
