// nms and batched_nms: rank the boxes, split them by label, suppress within each group.
#include "cpu/nms.h"

#include "core/order.h"
#include "cpu/groups.h"
#include "cpu/ranking.h"
#include "cpu/reader.h"
#include "cpu/suppress.h"

namespace boxops::cpu::BOXOPS_TARGET {
namespace {

// Suppresses among the boxes `box_of(ids[i])`, and moves the kept ids to the front.
template <class Metric, class T, class BoxOf>
int64_t suppress_group(const NmsProblem& problem, uint32_t* ids, int64_t count, BoxOf box_of,
                       int threads) {
  if (count == 1) return 1;
  Scratch<typename Metric::template Shape<T>> shapes(count);
  with_reader<Metric, T>(problem.boxes, [&](auto read) {
    each_box(count, threads,
             [=, shapes = shapes.data()](int64_t i) { shapes[i] = read(box_of(ids[i])); });
  });
  return Suppressor<Metric, T>(shapes, ids, count, T(problem.iou_threshold), problem.max_output)
      .run(threads);
}

template <class Metric, class T>
int64_t suppress_groups(const NmsProblem& problem, uint32_t* order, int64_t count, int threads) {
  Scratch<uint32_t> ranks(count), starts(count + 1);
  const int64_t groups = group_by_label(problem.labels, order, count, ranks, starts);

  // A task is a run of groups. Its kept ranks collect at the front of its part of `ranks`.
  struct Task {
    uint32_t first_group, kept;
  };
  const double each = tuning::kSuppressedBoxNanoseconds * (Metric::kRotated ? 4 : 1);
  threads = threads_for(count * each, threads);
  const int64_t least_boxes = count / (8 * threads) + 1;
  Scratch<Task> tasks(8 * threads + 2);
  int64_t task_count = 0;
  for (int64_t group = 0; group < groups; ++group) {
    if (group == 0 || starts[group] - starts[tasks[task_count - 1].first_group] >= least_boxes) {
      tasks[task_count++].first_group = uint32_t(group);
    }
  }
  tasks[task_count].first_group = uint32_t(groups);

  parallel_for(task_count, threads, [&](int64_t task) {
    uint32_t* const front = ranks + starts[tasks[task].first_group];
    int64_t kept = 0;
    for (uint32_t group = tasks[task].first_group; group < tasks[task + 1].first_group; ++group) {
      uint32_t* const members = ranks + starts[group];
      const int64_t survivors = suppress_group<Metric, T>(
          problem, members, starts[group + 1] - starts[group],
          [=](uint32_t rank) { return order[rank]; }, task_count == 1 ? threads : 1);
      memmove(front + kept, members, survivors * sizeof(uint32_t));
      kept += survivors;
    }
    tasks[task].kept = uint32_t(kept);
  });

  const int64_t words = divide_up(count, 64);
  Scratch<uint64_t> is_kept(words);
  memset(is_kept, 0, words * sizeof(uint64_t));
  for (int64_t task = 0; task < task_count; ++task) {
    const uint32_t* front = ranks + starts[tasks[task].first_group];
    for (int64_t i = 0; i < tasks[task].kept; ++i)
      is_kept[front[i] / 64] |= uint64_t(1) << front[i] % 64;
  }
  int64_t kept = 0;
  for (int64_t w = 0; w < words; ++w) {
    for (uint64_t word = is_kept[w]; word; word &= word - 1) {
      order[kept++] = order[64 * w + lowest_bit(word)];
    }
  }
  return kept;
}

template <class Score>
int64_t rank_and_suppress(const NmsProblem& problem, const Score* scores, uint32_t* order,
                          int threads) {
  const int64_t count = problem.count, stride = problem.scores.stride;
  int64_t kept = 0;
  with_growing_room(count, problem.max_output, [&](int64_t room) {
    int64_t ranked;
    {
      Shortlist<KeyOf<Score>> best(room, true);
      if (room == count) {
        Item<KeyOf<Score>>* __restrict items = best.claim(count);
        for (int64_t i = 0; i < count; ++i) items[i] = {score_key(scores[i * stride]), uint32_t(i)};
      } else {
        for (int64_t i = 0; i < count; ++i) best.offer(score_key(scores[i * stride]), uint32_t(i));
      }
      ranked = best.count();
      best.rank(order);
    }
    kept = suppress_ranked(problem, order, ranked, threads);
    return kept == problem.max_output || ranked == count;
  });
  return kept;
}

}  // namespace

int64_t suppress_ranked(const NmsProblem& problem, uint32_t* order, int64_t count, int threads) {
  int64_t kept = count;
  with_formula<kSuppression>(problem.formula, [&]<class Metric, class T>(Chosen<Metric, T>) {
    // No overlap is above 1, however it rounds.
    if (count == 0 || T(problem.iou_threshold) >= 1) return;
    kept = problem.labels.values.data
               ? suppress_groups<Metric, T>(problem, order, count, threads)
               : suppress_group<Metric, T>(
                     problem, order, count, [](uint32_t box) { return box; }, threads);
  });
  return lesser(kept, problem.max_output);
}

void run(const NmsProblem& problem, int threads) {
  Scratch<uint32_t> order(problem.count);
  const int64_t kept = with_floats(problem.scores.values, [&](const auto* scores) {
    return rank_and_suppress(problem, scores, order, threads);
  });
  convert_numbers(order.data(), kept, problem.kept);
  *problem.kept_count = kept;
}

}  // namespace boxops::cpu::BOXOPS_TARGET
