// nms and batched_nms: one launch for each tile of ranked boxes. Each block marks the rivals of a
// few rows, and the last one to finish resolves the tile. Labels are part of the test, so all
// groups advance together.
//
// When one tile holds all the boxes, every block sorts them for itself, which takes less time than
// a second launch.
#include "cuda/suppress.cuh"

namespace boxops::cuda {
namespace {

template <class Metric, class T>
struct TileShared {
  union {
    Item<uint32_t> narrow[kTile];
    Item<uint64_t> wide[kTile];
  } items;
  Rows<Metric, T, kGroupRows> rows;
  Decisions decisions;
  bool is_last;
};

template <class Metric, class T>
struct TileWork {
  Ranking ranking;  // null indices: the tile is all there is, and is not sorted yet
  int64_t first;    // the rank of the tile's first box
  Rivals rivals;
  KeptBoxes<Metric, T> kept;  // its count is in `kept_count`
  int* kept_count;
  CountChannel channel;
};

// Whether this block is the last to get here. If so, it sees all that the others wrote before.
__device__ __forceinline__ bool arrives_last(unsigned* arrivals, bool& is_last) {
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    is_last = atomicInc(arrivals, gridDim.x - 1) == gridDim.x - 1;  // which leaves it 0 again
    __threadfence();
  }
  __syncthreads();
  return is_last;
}

template <class Metric, class T>
__global__ void __launch_bounds__(kSuppressThreads, 1)
    suppress_tile(const __grid_constant__ NmsProblem problem, const TileWork<Metric, T> work) {
  auto& shared = shared_memory<TileShared<Metric, T>>();
  KeptBoxes<Metric, T> kept = work.kept;
  kept.count = work.first == 0 ? 0 : *work.kept_count;
  if (kept.count >= problem.max_output) return;
  const int count = int(lesser<int64_t>(kTile, problem.count - work.first));
  const bool last_tile = work.first + count == problem.count;

  Ranking ranking = work.ranking;
  if (ranking.indices) {
    ranking.indices += work.first * ranking.stride;
  } else if (problem.scores.values.dtype == Dtype::f64) {
    sort_scores(problem.scores, 0, count, shared.items.wide);
    ranking = ranking_of(shared.items.wide);
  } else {
    sort_scores(problem.scores, 0, count, shared.items.narrow);
    ranking = ranking_of(shared.items.narrow);
  }
  const auto candidate = [&](int row) {
    const int64_t box = ranking.indices[row * ranking.stride];
    return Candidate<typename Metric::template Shape<T>>{
        Metric::template load<T>(problem.boxes, box * problem.boxes.box_stride),
        kept.labelled ? load_label(problem.labels, box) : 0};
  };

  const int top = blockIdx.x * kGroupRows;
  mark_rivals(shared.rows, top, lesser(top + kGroupRows, count), candidate, kept,
              T(problem.iou_threshold), work.rivals);
  if (!arrives_last(work.channel.arrivals, shared.is_last)) return;

  const int fresh = resolve<kWarps>(shared.decisions, work.rivals, count, [&](int place, int row) {
    const int64_t slot = int64_t(kept.count) + place;
    if (slot >= problem.max_output) return;
    problem.kept[slot] = ranking.indices[row * ranking.stride];
    if (last_tile) return;
    const auto box = candidate(row);
    kept.shapes[slot].value = box.shape;
    if (kept.labelled) kept.labels[slot] = box.label;
  });
  if (threadIdx.x == 0) {
    const int64_t total = lesser(int64_t(kept.count) + fresh, problem.max_output);
    if (!last_tile) *work.kept_count = int(total);
    if (last_tile || total == problem.max_output) *work.channel.count = total;
  }
}

template <class Metric, class T>
void launch_tiles(const NmsProblem& problem, CountChannel channel, Context& context,
                  Chosen<Metric, T>) {
  TileWork<Metric, T> work{};
  work.channel = channel;
  const int rows = int(divide_up(lesser<int64_t>(problem.count, kTile), kStepRows)) * kStepRows;
  work.rivals = {context.take<RivalWords>(rows / kStepRows * rows), rows};
  work.kept.labelled = problem.labels.values.data;
  if (problem.count > kTile) {
    work.ranking = rank_by_score(problem.scores, problem.count, context);
    work.kept.shapes =
        context.take<Aligned<typename Metric::template Shape<T>>>(problem.max_output);
    if (work.kept.labelled) work.kept.labels = context.take<int64_t>(problem.max_output);
    work.kept_count = context.take<int>(1);
  }
  // The count is in as soon as `max_output` is reached. Launches already queued then do nothing.
  for (; work.first < problem.count && *channel.count < 0; work.first += kTile) {
    const int64_t blocks =
        divide_up(lesser<int64_t>(kTile, problem.count - work.first), kGroupRows);
    launch<TileShared<Metric, T>>(suppress_tile<Metric, T>, blocks, 1, kSuppressThreads, context,
                                  problem, work);
  }
}

}  // namespace

void run(const NmsProblem& problem, Context& context) {
  *problem.kept_count = context.wait_for_count([&](CountChannel channel) {
    with_formula<kSuppression>(
        problem.formula, [&](auto chosen) { launch_tiles(problem, channel, context, chosen); });
  });
}

}  // namespace boxops::cuda
