// Soft-NMS, whose steps follow one another, in one block. In each step every thread decays its own
// boxes by the one just taken and offers the best that it has left.
#include "cuda/sort.cuh"

namespace boxops::cuda {
namespace {

using Metric = Iou<Upright>;

// The best of each warp. Two steps' worth, so that one barrier a step is enough.
template <class T>
using Bests = Numbers<Item<KeyOf<T>>[kWarps], 2>;

template <class T>
__global__ void __launch_bounds__(kSuppressThreads, 1)
    take_and_decay(const __grid_constant__ SoftNmsProblem problem, T* scores, Mailbox mailbox) {
  using Best = Item<KeyOf<T>>;
  auto& bests = shared_memory<Bests<T>>().at;
  const NmsProblem& nms = problem.nms;
  const bool labelled = nms.labels.values.data;
  const T floor = T(problem.score_threshold);
  for (int64_t i = threadIdx.x; i < nms.count; i += kSuppressThreads) {
    scores[i] = load_float<T>(nms.scores.values, i * nms.scores.stride);
  }

  Metric::Measured<T> taken{};  // at first an empty box
  int64_t taken_label = 0, kept = 0;
  for (; kept < nms.max_output; ++kept) {
    Best best = last_item<KeyOf<T>>();
    for (int64_t i = threadIdx.x; i < nms.count; i += kSuppressThreads) {
      T score = scores[i];
      if (!(score > floor)) continue;
      const Box<T> box = load_box<T>(nms.boxes, i * nms.boxes.box_stride);
      if (kept > 0 && touches(taken.box, box) &&
          (!labelled || load_label(nms.labels, i) == taken_label)) {
        score *= problem.decay.factor(Metric::value(taken, Metric::measure(box), Epsilons<T>{}));
        scores[i] = score;
      }
      const Best own{uint32_t(i), score_key(score)};
      if (score > floor && own < best) best = own;
    }
    best = least_of_lanes(best, kWarp);
    if (lane_id() == 0) bests[kept % 2][warp_id()] = best;
    __syncthreads();
    best = least_of_lanes(bests[kept % 2][lane_id() % kWarps], kWarps);
    if (best.index >= nms.count) break;

    taken = measured<Metric, T>(nms.boxes, 0, best.index);
    if (labelled) taken_label = load_label(nms.labels, best.index);
    if (best.index % kSuppressThreads == threadIdx.x) {
      problem.kept[kept] = best.index;
      problem.scores.set(kept, scores[best.index]);
      scores[best.index] = floor;
    }
  }
  if (threadIdx.x == 0) *mailbox.count = kept;
}

template <class T>
void launch_soft_nms(const SoftNmsProblem& problem, Mailbox mailbox, Context& context) {
  launch<Bests<T>>(take_and_decay<T>, 1, 1, kSuppressThreads, context, problem,
                   context.take<T>(problem.nms.count), mailbox);
}

}  // namespace

void soft_nms(const SoftNmsProblem& problem, Mailbox mailbox, Context& context) {
  if (problem.nms.formula.wide) return launch_soft_nms<double>(problem, mailbox, context);
  launch_soft_nms<float>(problem, mailbox, context);
}

}  // namespace boxops::cuda
