// Soft-NMS. Boxes are laid out by group and position, and cut into blocks that know their bounds
// and their best box. Taking a box decays only the blocks that it touches.
#include "core/order.h"
#include "core/problems.h"
#include "cpu/groups.h"
#include "cpu/layout.h"
#include "cpu/reader.h"
#include "cpu/scratch.h"

namespace boxops::cpu::BOXOPS_TARGET {
namespace {

using Metric = Iou<Upright>;

template <class T>
class SoftSuppressor {
 public:
  SoftSuppressor(const SoftNmsProblem& problem, const uint32_t* candidates, int64_t count)
      : problem_(problem),
        // A step costs a few blocks and a look at all the others.
        block_vectors_(
            greater<int64_t>(divide_up(int64_t(__builtin_sqrt(double(count))), 2 * kStep), 4)),
        blocks_(divide_up(count, block_vectors_ * kStep)),
        boxes_(blocks_ * block_vectors_),
        entries_(blocks_ * block_vectors_),
        groups_(blocks_ * block_vectors_),
        bounds_(divide_up(blocks_, kStep)),
        bests_(divide_up(blocks_, kStep)),
        slot_of_(problem.nms.count),
        starts_(count + 1) {
    Scratch<uint32_t> in_slot(count);
    arrange(candidates, count, in_slot);
    fill(in_slot, count);
  }

  int64_t run() {
    Scratch<uint32_t> touched(blocks_ + kListSlack), affected(blocks_ * block_vectors_ + 1);
    int64_t kept = 0;
    for (; kept < problem_.nms.max_output; ++kept) {
      const Best best = best_of(bests_, divide_up(blocks_, kStep));
      if (best.score == kGone) break;
      const int64_t index = problem_.nms.kept[kept] = int64_t(best.index);

      const uint32_t slot = slot_of_[index], home = slot / (block_vectors_ * kStep);
      // Not `best.score`, which may be another box's zero of the other sign.
      problem_.scores.set(kept, T(entries_[slot / kStep].score[slot % kStep]));
      entries_[slot / kStep].score[slot % kStep] = kGone;
      const auto box = splat_lane<T>(boxes_[slot / kStep], slot % kStep);
      const int64_t group = int64_t(groups_[slot / kStep][slot % kStep]);
      const int64_t first = starts_[group] / (block_vectors_ * kStep * kStep);
      const int64_t last = (starts_[group + 1] - 1) / (block_vectors_ * kStep * kStep);
      int64_t blocks = 0;
      for (int64_t b = first; b <= last; ++b) {
        const uint64_t at_home = uint64_t(b == home / kStep) << home % kStep;
        const auto live = bests_[b].score > kGone;
        blocks += list_bits(bits(touches(box.box, bounds_[b]) & live) | at_home,
                            uint32_t(b * kStep), touched + blocks);
      }
      decay(box, Integer(group), touched, blocks, affected);
      for (int64_t i = 0; i < blocks; ++i) update_best(touched[i]);
    }
    return kept;
  }

 private:
  using V = Vec<T>;
  // A double holds any index, and SSE2 cannot compare 64-bit integers.
  using Integer = std::conditional_t<sizeof(T) == 4, int32_t, double>;
  static constexpr int kStep = kLanes<T>;
  static constexpr T kGone = -kInfinity;

  struct Entries {
    V score;
    Vec<Integer> index;
  };

  struct Best {
    T score;
    Integer index;
  };

  // Lists the vectors in some blocks that `box` affects, and then lowers their scores: with no
  // branch between them, the long chains of arithmetic overlap.
  BOXOPS_INLINE void decay(const Metric::Measured<V>& box, Integer group, const uint32_t* blocks,
                           int64_t block_count, uint32_t* affected) {
    const Decay decay = problem_.decay;
    const V floor = constant<V>(problem_.score_threshold);
    const auto affects = [&](int64_t v) BOXOPS_LAMBDA {
      return touches(box.box, boxes_[v].box) & (groups_[v] == group) & (entries_[v].score > floor);
    };
    int64_t count = 0;
    for (int64_t i = 0; i < block_count; ++i) {
      for (int64_t v = blocks[i] * block_vectors_, end = v + block_vectors_; v < end; ++v) {
        affected[count] = uint32_t(v);
        count += bits(affects(v)) != 0;
      }
    }
    constexpr int kTogether = 4, kRun = 8 * kTogether;
    for (; count > 0; count -= kRun, affected += kRun) {
      const int64_t size = lesser<int64_t>(count, kRun);
      V factors[kRun + kTogether];  // first the IoUs
      for (int64_t i = 0; i < size; ++i) {
        const uint32_t v = affected[i];
        factors[i] = affects(v) ? Metric::value(box, boxes_[v], Epsilons<V>{}) : V{};
      }
      store(factors + size, Numbers<V, kTogether>{});
      for (int64_t i = 0; i < size; i += kTogether) {
        store(factors + i, decay.factors(load<Numbers<V, kTogether>>(factors + i)));
      }
      for (int64_t i = 0; i < size; ++i) {
        const V score = entries_[affected[i]].score * factors[i];
        entries_[affected[i]].score = score > floor ? score : splat(kGone);
      }
    }
  }

  static BOXOPS_INLINE Best best_of(const Entries* entries, int64_t vectors) {
    V top = entries[0].score;
    for (int64_t v = 1; v < vectors; ++v) top = greater(top, entries[v].score);
    const T score = greatest(top);
    const auto none = splat(Integer(kMaxCandidates));
    auto first = none;
    for (int64_t v = 0; v < vectors; ++v) {
      first = lesser(first, entries[v].score == score ? entries[v].index : none);
    }
    return {score, least(first)};
  }

  BOXOPS_INLINE void update_best(int64_t block) {
    const Best best = best_of(entries_ + block * block_vectors_, block_vectors_);
    bests_[block / kStep].score[block % kStep] = best.score;
    bests_[block / kStep].index[block % kStep] = best.index;
  }

  Box<T> read(int64_t box) const {
    return load_box<T>(problem_.nms.boxes, box * problem_.nms.boxes.box_stride);
  }

  // Writes the box in each slot, and `starts_`.
  void arrange(const uint32_t* candidates, int64_t count, uint32_t* in_slot) {
    Scratch<uint32_t> ranks(count);
    int64_t groups = 1;
    if (problem_.nms.labels.values.data) {
      groups = group_by_label(problem_.nms.labels, candidates, count, ranks, starts_);
    } else {
      for (int64_t i = 0; i < count; ++i) ranks[i] = uint32_t(i);
      starts_[0] = 0, starts_[1] = uint32_t(count);
    }
    Scratch<Point> points(count);
    for (int64_t i = 0; i < count; ++i) points[i] = centre(read(candidates[ranks[i]]));
    for (int64_t group = 0; group < groups; ++group) {
      const int64_t begin = starts_[group], end = starts_[group + 1];
      lay_out(points + begin, end - begin, block_vectors_ * kStep, in_slot + begin, 1);
      for (int64_t i = begin; i < end; ++i) in_slot[i] = candidates[ranks[begin + in_slot[i]]];
    }
  }

  void fill(const uint32_t* in_slot, int64_t count) {
    const Column scores = problem_.nms.scores;
    for (int64_t b = 0; b < divide_up(blocks_, kStep); ++b) {
      bounds_[b] = no_bounds<V>();
      bests_[b] = {splat(kGone), Vec<Integer>{}};
    }
    int32_t group = 0;
    for (int64_t block = 0; block < blocks_; ++block) {
      Box<V> bounds = no_bounds<V>();
      for (int64_t v = block * block_vectors_; v < (block + 1) * block_vectors_; ++v) {
        Box<T> own[kStep];
        for (int lane = 0; lane < kStep; ++lane)
          own[lane] = read(in_slot[lesser(v * kStep + lane, count - 1)]);
        const Box<V> box = gather<Box, T>(record_reader<T>(own, 0, 4));
        boxes_[v] = Metric::measure(box);
        bounds = widened(bounds, box);
        entries_[v] = {splat(kGone), Vec<Integer>{}};
        groups_[v] = Vec<Integer>{};
        for (int64_t slot = v * kStep; slot < lesser((v + 1) * kStep, count); ++slot) {
          group += slot == starts_[group + 1];
          slot_of_[in_slot[slot]] = uint32_t(slot);
          entries_[v].score[slot % kStep] =
              load_float<T>(scores.values, in_slot[slot] * scores.stride);
          entries_[v].index[slot % kStep] = in_slot[slot];
          groups_[v][slot % kStep] = group;
        }
      }
      const Box<T> all = across_lanes(bounds);
      Box<V>& target = bounds_[block / kStep];
      target.x1[block % kStep] = all.x1, target.y1[block % kStep] = all.y1;
      target.x2[block % kStep] = all.x2, target.y2[block % kStep] = all.y2;
      update_best(block);
    }
  }

  const SoftNmsProblem& problem_;
  const int64_t block_vectors_, blocks_;
  // By slot.
  Scratch<Metric::Measured<V>> boxes_;
  Scratch<Entries> entries_;
  Scratch<Vec<Integer>> groups_;
  // By block.
  Scratch<Box<V>> bounds_;
  Scratch<Entries> bests_;

  Scratch<uint32_t> slot_of_;
  Scratch<uint32_t> starts_;  // the first slot of each group
};

}  // namespace

void run(const SoftNmsProblem& problem, int /* threads */) {
  const Column scores = problem.nms.scores;
  Scratch<uint32_t> candidates(problem.nms.count);
  int64_t count = 0;
  for (int64_t i = 0; i < problem.nms.count; ++i) {
    candidates[count] = uint32_t(i);
    count += load_float<double>(scores.values, i * scores.stride) > problem.score_threshold;
  }
  *problem.nms.kept_count = count == 0 ? 0
                            : problem.nms.formula.wide
                                ? SoftSuppressor<double>(problem, candidates, count).run()
                                : SoftSuppressor<float>(problem, candidates, count).run();
}

}  // namespace boxops::cpu::BOXOPS_TARGET
