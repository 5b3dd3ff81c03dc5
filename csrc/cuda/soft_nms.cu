// Soft-NMS, whose steps follow one another, in one block. Each 32 consecutive boxes are a chunk
// that knows its bounds and its best box; detectors emit neighbours together, so a step touches few
// chunks. One lane keeps a chunk's record, and its whole warp decays the chunk when it is touched.
#include "cuda/sort.cuh"

namespace boxops::cuda {
namespace {

using Metric = Iou<Upright>;

// The best of each warp. Two steps' worth, so that one barrier a step is enough.
template <class T>
using Bests = Numbers<Item<KeyOf<T>>[kWarps], 2>;

template <class T>
struct Chunk {
  Aligned<Box<T>> bounds;
  Item<KeyOf<T>> best;
};

template <class T>
__global__ void __launch_bounds__(kSuppressThreads, 1)
    take_and_decay(const __grid_constant__ SoftNmsProblem problem, T* scores, Chunk<T>* chunks,
                   CountChannel channel) {
  using Best = Item<KeyOf<T>>;
  auto& bests = shared_memory<Bests<T>>().at;
  const NmsProblem& nms = problem.nms;
  const bool labelled = nms.labels.values.data;
  const T floor = T(problem.score_threshold);
  const auto box_at = [&](int64_t i) { return load_box<T>(nms.boxes, i * nms.boxes.box_stride); };
  const int chunk_count = int(divide_up(nms.count, kWarp));
  for (int64_t i = threadIdx.x; i < nms.count; i += kSuppressThreads) {
    scores[i] = load_float<T>(nms.scores.values, i * nms.scores.stride);
  }
  for (int chunk = warp_id() + lane_id() * kWarps; chunk < chunk_count; chunk += kSuppressThreads) {
    Box<T> bounds = no_bounds<T>();
    for (int i = 0; i < kWarp; ++i)
      bounds = widened(bounds, box_at(lesser(int64_t(chunk) * kWarp + i, nms.count - 1)));
    chunks[chunk] = {{bounds}, {}};
  }

  Metric::Measured<T> taken{};
  int64_t taken_label = 0, kept = 0;
  int taken_chunk = 0;
  // Decays this lane's box of the chunk, and returns the best that the chunk has left.
  const auto decay = [&](int chunk) {
    const int64_t i = int64_t(chunk) * kWarp + lane_id();
    const Box<T> box = box_at(lesser(i, nms.count - 1));
    T score = i < nms.count ? scores[i] : floor;
    if (kept > 0 && score > floor && touches(taken.box, box) &&
        (!labelled || load_label(nms.labels, i) == taken_label)) {
      const T iou = Metric::value(taken, Metric::measure(box), Epsilons<T>{});
      scores[i] = score *= problem.decay.factors(Numbers<T, 1>{iou}).at[0];
    }
    return least_of_lanes(
        score > floor ? Best{uint32_t(i), score_key(score)} : last_item<KeyOf<T>>(), kWarp);
  };

  for (; kept < nms.max_output; ++kept) {
    Best best = last_item<KeyOf<T>>();
    for (int first = warp_id(); first < chunk_count; first += kSuppressThreads) {
      const int chunk = first + lane_id() * kWarps;
      Chunk<T> own = chunk < chunk_count ? chunks[chunk] : Chunk<T>{{}, last_item<KeyOf<T>>()};
      const bool changes = chunk < chunk_count && (kept == 0 || chunk == taken_chunk ||
                                                   touches(taken.box, own.bounds.value));
      for (uint32_t lanes = __ballot_sync(kAllLanes, changes); lanes; lanes &= lanes - 1) {
        const int lane = __ffs(int(lanes)) - 1;
        const Best left = decay(first + lane * kWarps);
        if (lane == lane_id()) chunks[chunk].best = own.best = left;
      }
      if (own.best < best) best = own.best;
    }
    best = least_of_lanes(best, kWarp);
    if (lane_id() == 0) bests[kept % 2][warp_id()] = best;
    __syncthreads();
    best = least_of_lanes(bests[kept % 2][lane_id() % kWarps], kWarps);
    if (best.index >= nms.count) break;

    taken = measured<Metric, T>(nms.boxes, 0, best.index);
    taken_chunk = best.index / kWarp;
    if (labelled) taken_label = load_label(nms.labels, best.index);
    if (best.index % kSuppressThreads == threadIdx.x) {
      nms.kept[kept] = best.index;
      problem.scores.set(kept, scores[best.index]);
      scores[best.index] = floor;
    }
  }
  if (threadIdx.x == 0) *channel.count = kept;
}

template <class T>
void launch_soft_nms(const SoftNmsProblem& problem, CountChannel channel, Context& context) {
  launch<Bests<T>>(take_and_decay<T>, 1, 1, kSuppressThreads, context, problem,
                   context.take<T>(problem.nms.count),
                   context.take<Chunk<T>>(divide_up(problem.nms.count, kWarp)), channel);
}

}  // namespace

void run(const SoftNmsProblem& problem, Context& context) {
  *problem.nms.kept_count = context.wait_for_count([&](CountChannel channel) {
    if (problem.nms.formula.wide) return launch_soft_nms<double>(problem, channel, context);
    launch_soft_nms<float>(problem, channel, context);
  });
}

}  // namespace boxops::cuda
