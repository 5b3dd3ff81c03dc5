// Soft-NMS. Boxes are laid out by group and position, and cut into blocks. A tree over the blocks
// knows the bounds and the best box under each entry, so taking a box visits only what it touches.
#include "core/order.h"
#include "core/problems.h"
#include "cpu/groups.h"
#include "cpu/layout.h"
#include "cpu/reader.h"
#include "cpu/scratch.h"

namespace boxops::cpu::avx2 {
void run(const SoftNmsProblem& problem, int threads);
}

namespace boxops::cpu::BOXOPS_TARGET {
namespace {

using Metric = Iou<Upright>;

template <class T>
class SoftSuppressor {
 public:
  SoftSuppressor(const SoftNmsProblem& problem, const uint32_t* candidates, int64_t count)
      : problem_(problem),
        blocks_(divide_up(count, kBlockBoxes)),
        tree_vectors_(plan_levels()),
        boxes_(blocks_ * kBlockVectors),
        entries_(blocks_ * kBlockVectors),
        groups_(blocks_ * kBlockVectors),
        bounds_(tree_vectors_),
        bests_(tree_vectors_),
        slot_of_(problem.nms.count),
        starts_(count + 1) {
    Scratch<uint32_t> in_slot(count);
    arrange(candidates, count, in_slot);
    fill(in_slot, count);
  }

  int64_t run() {
    Scratch<uint32_t> touched(tree_vectors_ * kStep + 1 + kListSlack);
    Scratch<uint32_t> affected(blocks_ * kBlockVectors + 1);
    int64_t kept = 0;
    for (; kept < problem_.nms.max_output; ++kept) {
      const Best best = best_under(depth_ - 1, 0);
      if (best.score == kGone) break;
      const int64_t index = problem_.nms.kept[kept] = int64_t(best.index);

      const uint32_t slot = slot_of_[index];
      // Not `best.score`, which may be another box's zero of the other sign.
      problem_.scores.set(kept, T(entries_[slot / kStep].score[slot % kStep]));
      set_lane(entries_[slot / kStep].score, slot % kStep, kGone);
      const auto box = splat_lane<T>(boxes_[slot / kStep], slot % kStep);
      const int64_t group = int64_t(groups_[slot / kStep][slot % kStep]);

      // From the root down, lists the entries that the box touches. Level l's are from `ends[l +
      // 1]`.
      int64_t ends[kMostLevels + 2];
      touched[0] = 0, ends[depth_ + 1] = 0, ends[depth_] = 1;
      for (int level = depth_ - 1; level >= 0; --level) {
        ends[level] = ends[level + 1];
        for (int64_t i = ends[level + 2]; i < ends[level + 1]; ++i) {
          ends[level] +=
              list_touched(level, touched[i], box.box, slot, group, touched + ends[level]);
        }
      }
      decay(box, Integer(group), touched + ends[1], ends[0] - ends[1], affected);
      for (int level = 0; level < depth_; ++level) {
        for (int64_t i = ends[level + 1]; i < ends[level]; ++i) update_best(level, touched[i]);
      }
    }
    return kept;
  }

 private:
  using V = Vec<T>;
  // A double holds any index, and SSE2 cannot compare 64-bit integers.
  using Integer = std::conditional_t<sizeof(T) == 4, int32_t, double>;
  static constexpr int kStep = kLanes<T>;
  static constexpr T kGone = -kInfinity;
  static constexpr int kBlockVectors = 4, kBlockBoxes = kBlockVectors * kStep;
  static constexpr int kFanOutBits = 6, kFanOut = 1 << kFanOutBits, kMostLevels = 6;

  // Where a level's entries are in `bounds_` and `bests_`. Level 0 has an entry for each block.
  struct Level {
    int64_t first_vector, entries;
  };

  struct Entries {
    V score;
    Vec<Integer> index;
  };

  struct Best {
    T score;
    Integer index;
  };

  // Rewrites the whole vector: reading it back would otherwise wait for the store of the one lane.
  template <class Lanes>
  static BOXOPS_INLINE void set_lane(Lanes& lanes, int lane, Lane<Lanes> value) {
    const auto numbers = []<int... i>(std::integer_sequence<int, i...>) {
      return Vec<Integer>{i...};
    }(std::make_integer_sequence<int, kStep>{});
    lanes = numbers == Integer(lane) ? splat(value) : lanes;
  }

  // Fills `levels_`, and returns how many vectors they take.
  int64_t plan_levels() {
    int64_t vectors = 0;
    for (int64_t entries = blocks_; depth_ == 0 || entries > 1;
         entries = divide_up(entries, kFanOut)) {
      levels_[depth_++] = {vectors, entries};
      vectors += divide_up(entries, kStep);
    }
    return vectors;
  }

  // Lists the children of `parent` in this level that have live boxes of the group near `box`, or
  // that hold its slot. Returns their number.
  BOXOPS_INLINE int list_touched(int level, uint32_t parent, const Box<V>& box, uint32_t slot,
                                 int64_t group, uint32_t* out) const {
    const auto entry_of = [=](uint32_t some_slot) {
      return some_slot / kBlockBoxes >> level * kFanOutBits;
    };
    const uint32_t first = parent * kFanOut, home = entry_of(slot) - first;
    const uint32_t begin = greater(first, entry_of(starts_[group]));
    const uint32_t last = lesser(first + kFanOut - 1, entry_of(starts_[group + 1] - 1));
    uint64_t found = 0;
    for (uint32_t v = begin / kStep; v <= last / kStep; ++v) {
      const int64_t at = levels_[level].first_vector + v;
      found |= bits(touches(box, bounds_[at]) & (bests_[at].score > kGone)) << (v * kStep - first);
    }
    found &= low_bits(last + 1 - first) & ~low_bits(begin - first);
    return list_bits(found | (home < kFanOut ? uint64_t(1) << home : 0), first, out);
  }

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
      for (int64_t v = blocks[i] * kBlockVectors, end = v + kBlockVectors; v < end; ++v) {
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

  // Among the children of `parent` in this level.
  BOXOPS_INLINE Best best_under(int level, int64_t parent) const {
    const int64_t first = parent * kFanOut;
    const int64_t children = lesser<int64_t>(kFanOut, levels_[level].entries - first);
    return best_of(bests_ + levels_[level].first_vector + first / kStep,
                   divide_up(children, kStep));
  }

  BOXOPS_INLINE void update_best(int level, uint64_t entry) {
    const Best best = level == 0 ? best_of(entries_ + entry * kBlockVectors, kBlockVectors)
                                 : best_under(level - 1, entry);
    Entries& target = bests_[levels_[level].first_vector + entry / kStep];
    set_lane(target.score, entry % kStep, best.score);
    set_lane(target.index, entry % kStep, best.index);
  }

  // Widens the entry of a block, and those above it.
  void add_bounds(int64_t entry, const Box<T>& box) {
    for (int level = 0; level < depth_; ++level, entry /= kFanOut) {
      Box<V>& lanes = bounds_[levels_[level].first_vector + entry / kStep];
      const int lane = entry % kStep;
      const Box<T> all =
          widened({lanes.x1[lane], lanes.y1[lane], lanes.x2[lane], lanes.y2[lane]}, box);
      lanes.x1[lane] = all.x1, lanes.y1[lane] = all.y1, lanes.x2[lane] = all.x2,
      lanes.y2[lane] = all.y2;
    }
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
      lay_out(points + begin, end - begin, kBlockBoxes, in_slot + begin, 1);
      for (int64_t i = begin; i < end; ++i) in_slot[i] = candidates[ranks[begin + in_slot[i]]];
    }
  }

  void fill(const uint32_t* in_slot, int64_t count) {
    const Column scores = problem_.nms.scores;
    for (int64_t b = 0; b < tree_vectors_; ++b) {
      bounds_[b] = no_bounds<V>();
      bests_[b] = {splat(kGone), Vec<Integer>{}};
    }
    int32_t group = 0;
    for (int64_t block = 0; block < blocks_; ++block) {
      Box<V> bounds = no_bounds<V>();
      for (int64_t v = block * kBlockVectors; v < (block + 1) * kBlockVectors; ++v) {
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
      add_bounds(block, across_lanes(bounds));
    }
    for (int level = 0; level < depth_; ++level) {
      for (int64_t entry = 0; entry < levels_[level].entries; ++entry) update_best(level, entry);
    }
  }

  const SoftNmsProblem& problem_;
  Level levels_[kMostLevels];
  int depth_ = 0;
  const int64_t blocks_, tree_vectors_;
  // By slot.
  Scratch<Metric::Measured<V>> boxes_;
  Scratch<Entries> entries_;
  Scratch<Vec<Integer>> groups_;
  // By entry of the tree.
  Scratch<Box<V>> bounds_;
  Scratch<Entries> bests_;

  Scratch<uint32_t> slot_of_;
  Scratch<uint32_t> starts_;  // the first slot of each group
};

template <class T>
void suppress_softly(const SoftNmsProblem& problem) {
  const Column scores = problem.nms.scores;
  Scratch<uint32_t> candidates(problem.nms.count);
  int64_t count = 0;
  for (int64_t i = 0; i < problem.nms.count; ++i) {
    candidates[count] = uint32_t(i);
    count += load_float<double>(scores.values, i * scores.stride) > problem.score_threshold;
  }
  *problem.nms.kept_count = count == 0 ? 0 : SoftSuppressor<T>(problem, candidates, count).run();
}

}  // namespace

void run(const SoftNmsProblem& problem, [[maybe_unused]] int threads) {
  if (problem.nms.formula.wide) return suppress_softly<double>(problem);
#if defined(__AVX512F__)
  // Each step waits for the last one's search across the lanes, which 16 of them only lengthen.
  avx2::run(problem, threads);
#else
  suppress_softly<float>(problem);
#endif
}

}  // namespace boxops::cpu::BOXOPS_TARGET
