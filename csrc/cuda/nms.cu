// nms and batched_nms: one launch for each tile of ranked boxes. Each block marks the rivals of a
// few rows, and the last one to finish resolves the tile. Labels are part of the test, so all
// groups advance together.
//
// When one tile holds all the boxes, every block sorts them for itself, which takes less time than
// a second launch. Very many boxes are taken in rounds, which rounds.cuh describes.
#include "cuda/rounds.cuh"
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
  Ranking ranking;     // null indices: the tile is all there is, and is not sorted yet
  int64_t first;       // the place of the tile's first box in `ranking`
  const Round* round;  // null without rounds; else `ranking` lists this round's survivors
  Rivals rivals;
  KeptBoxes<Metric, T> kept;  // its count is in `kept_count`
  int* kept_count;
  CountChannel channel;
};

// Whether this block is the last of `blocks` to get here. If so, it sees all that the others wrote.
__device__ __forceinline__ bool arrives_last(unsigned* arrivals, unsigned blocks, bool& is_last) {
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    is_last = atomicInc(arrivals, blocks - 1) == blocks - 1;  // which leaves it 0 again
    __threadfence();
  }
  __syncthreads();
  return is_last;
}

template <class Metric, class T>
__global__ void __launch_bounds__(kSuppressThreads, 1)
    suppress_tile(const __grid_constant__ NmsProblem problem, const TileWork<Metric, T> work) {
  auto& shared = shared_memory<TileShared<Metric, T>>();
  const Round round = work.round ? *work.round : Round{0, int(problem.count)};
  const int count = int(lesser<int64_t>(kTile, round.survivors - work.first));
  const int top = blockIdx.x * kGroupRows;
  if (top >= count) return;
  KeptBoxes<Metric, T> kept = work.kept;
  kept.count = work.first == 0 && !work.round ? 0 : *work.kept_count;
  if (kept.count >= problem.max_output) return;
  const bool last_tile = !work.round && work.first + count == problem.count;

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

  mark_rivals(shared.rows, top, lesser(top + kGroupRows, count), candidate,
              kept.from(round.kept_before), T(problem.iou_threshold), work.rivals);
  const unsigned blocks = unsigned(divide_up(count, kGroupRows));
  if (!arrives_last(work.channel.arrivals, blocks, shared.is_last)) return;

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

__global__ void send_count(const int* kept_count, CountChannel channel) {
  *channel.count = *kept_count;
}

// For the first `count` boxes of `work.ranking`. The count of kept boxes is in as soon as
// `max_output` is reached. Launches already queued then do nothing.
template <class Metric, class T>
void launch_tiles(const NmsProblem& problem, TileWork<Metric, T> work, int64_t count,
                  Context& context) {
  for (; work.first < count && *work.channel.count < 0; work.first += kTile) {
    const int64_t blocks = divide_up(lesser<int64_t>(kTile, count - work.first), kGroupRows);
    launch<TileShared<Metric, T>>(suppress_tile<Metric, T>, blocks, 1, kSuppressThreads, context,
                                  problem, work);
  }
}

template <class Metric, class T>
void launch_rounds(const NmsProblem& problem, TileWork<Metric, T> work, Context& context) {
  const Rounds<Metric, T> rounds(problem, work.ranking, work.kept_count, context);
  work.ranking = {rounds.survivors, 1};
  work.round = rounds.current;
  clear(work.kept_count, sizeof(int), context.stream);
  for (int64_t first = 0; first < problem.count && *work.channel.count < 0; first += kRoundBoxes) {
    const int count = int(lesser<int64_t>(kRoundBoxes, problem.count - first));
    rounds.start(first, count);
    launch_tiles(problem, work, count, context);
  }
  launch(send_count, 1, 1, 1, context, work.kept_count, work.channel);
}

template <class Metric, class T>
void launch_nms(const NmsProblem& problem, CountChannel channel, Context& context,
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
  if (problem.count >= tuning::kRoundsFrom && problem.max_output > kRoundBoxes) {
    return launch_rounds(problem, work, context);
  }
  launch_tiles(problem, work, problem.count, context);
}

}  // namespace

void run(const NmsProblem& problem, Context& context) {
  *problem.kept_count = context.wait_for_count([&](CountChannel channel) {
    with_formula<kSuppression>(problem.formula,
                               [&](auto chosen) { launch_nms(problem, channel, context, chosen); });
  });
}

}  // namespace boxops::cuda
