// Finds the candidates of multiclass_nms in one pass over an image's scores, along whichever axis
// is contiguous. A candidate's index is box * classes + class.
#pragma once

#include "core/problems.h"
#include "cpu/levels.h"
#include "cpu/ranking.h"

namespace boxops::cpu::BOXOPS_TARGET {

template <class Score>
class Scan {
 public:
  using Key = KeyOf<Score>;

  Scan(const MulticlassProblem& problem, const Score* scores, Shortlist<Key>& best)
      : scores_(scores),
        strides_(problem.score_strides),
        classes_(problem.classes),
        multi_label_(problem.multi_label || problem.classes == 1),
        path_(path_for(problem)),
        best_(best),
        floor_(Levels<Score>::at_most(Wide(problem.score_threshold))) {}

  // Whether candidates are offered by rising index.
  static bool keeps_order(const MulticlassProblem& problem) {
    return path_for(problem) != Path::along_boxes || !problem.multi_label || problem.classes == 1;
  }

  void run(int64_t begin, int64_t end) {
    if (path_ == Path::as_one_line) return as_one_line(begin, end);
    if (path_ == Path::along_classes) return along_classes(begin, end);
    if (!multi_label_) return best_along_boxes(begin, end);
    for (int64_t label = 0; label < classes_; ++label) {
      offer_all(scores_ + begin * strides_.box + label * strides_.label, strides_.box, end - begin,
                begin * classes_ + label, classes_);
    }
  }

 private:
  using Wide = Widened<Score>;
  using Level = typename Levels<Score>::Level;
  using V = Vec<Level>;
  static constexpr int kStep = kLanes<Level>;
  static constexpr int64_t kStreams = 4, kStreamRows = 256;

  enum class Path { as_one_line, along_classes, along_boxes };

  static Path path_for(const MulticlassProblem& problem) {
    const MulticlassProblem::Strides strides = problem.score_strides;
    const int64_t classes = problem.classes;
    const bool gapless = classes > 1 && strides.label == 1 && strides.box == classes;
    if (gapless && (classes < tuning::kFewClasses || problem.multi_label)) return Path::as_one_line;
    return classes < kStep || (strides.label != 1 && strides.box < strides.label)
               ? Path::along_boxes
               : Path::along_classes;
  }

  // For rows that follow each other without a gap.
  void as_one_line(int64_t begin, int64_t end) {
    const int64_t first = begin * classes_, count = (end - begin) * classes_;
    if (multi_label_) return offer_all(scores_ + first, 1, count, first, 1);
    int64_t done = 0;
    each_above(scores_ + first, 1, count, [&](int64_t i) {
      if (first + i < done) return;
      done = (uint32_t(first + i) / uint32_t(classes_) + 1) * classes_;
      // The scores before it in its row are not above the floor.
      int64_t best = first + i;
      Wide top = scores_[best];
      for (int64_t other = best + 1; other < done; ++other) {
        best = Wide(scores_[other]) > top ? other : best;
        top = greater<Wide>(scores_[other], top);
      }
      offer(scores_[best], best);
    });
  }

  void along_classes(int64_t begin, int64_t end) {
    for (int64_t part; begin < end; begin += part * kStreams) {
      part = lesser(kStreamRows, divide_up(end - begin, kStreams));
      alignas(64) uint8_t wanted[kStreams * kStreamRows];
      const int64_t count = lesser(part * kStreams, end - begin);
      sift_rows(begin, count, part, wanted);
      for (int64_t first = 0; first < count; first += kVectorBytes) {
        uint64_t rows = bits(load<Vec<uint8_t>>(wanted + first) != 0) & low_bits(count - first);
        for (; rows; rows &= rows - 1) offer_row(begin + first + lowest_bit(rows));
      }
    }
  }

  // Marks the rows that may have a score above the floor. It reads `kStreams` parts at once, which
  // memory serves faster. A stride that divides the vector leaves out some lanes.
  void sift_rows(int64_t begin, int64_t count, int64_t part, uint8_t* __restrict wanted) const {
    const int64_t stride = strides_.label, span = (classes_ - 1) * stride + 1;
    memset(wanted, 1, kStreams * kStreamRows);
    if (span < kStep || kStep % stride != 0 || !Levels<Score>::bits_suffice(floor_)) return;
    const uint64_t lanes = low_bits(kStep) / low_bits(stride), last_lanes = lanes << (stride - 1);
    const V floor = splat(floor_);
    for (int64_t i = 0; i < part; ++i) {
      const Score* row[kStreams];
      V top[kStreams];
      for (int s = 0; s < kStreams; ++s) {
        row[s] = scores_ + (begin + lesser(s * part + i, count - 1)) * strides_.box, top[s] = floor;
      }
#pragma GCC unroll 2
      for (int64_t first = 0; first + kStep < span; first += kStep) {
        for (int s = 0; s < kStreams; ++s) top[s] = greater(load<V>(row[s] + first), top[s]);
      }
      for (int s = 0; s < kStreams; ++s) {
        const uint64_t last = bits(load<V>(row[s] + span - kStep) > floor) & last_lanes;
        wanted[s * part + i] = (bits(top[s] > floor) & lanes) | last ? 1 : 0;
      }
    }
  }

  BOXOPS_INLINE void offer_row(int64_t box) {
    const int64_t stride = strides_.label, classes = classes_;
    const Score* row = scores_ + box * strides_.box;
    V top = splat(floor_);
    each_vector(stride, classes, [&](int64_t, auto fetch) { top = greater(fetch(row), top); });
    if (!bits(top > floor_)) return;
    if (multi_label_) return offer_all(row, stride, classes, box * classes, 1);
    const Level level = greatest(top);
    for (int64_t first = 0;; first += kStep) {
      if (const uint64_t equal = bits(Levels<Score>::read(row, stride, first, classes) == level)) {
        const int64_t label = first + lowest_bit(equal);
        return offer(row[label * stride], box * classes + label);
      }
    }
  }

  // The best score of each box, a few classes at a time. Only a candidate needs its class.
  void best_along_boxes(int64_t begin, int64_t end) {
    using Labels = MaskOf<V>;
    constexpr int kGroup = 4;
    const Score* scores = scores_ + begin * strides_.box;
    const int64_t count = end - begin, vectors = divide_up(count, kStep);
    Scratch<V> tops(vectors);
    Scratch<Labels> least_label(vectors);
    for (int64_t v = 0; v < vectors; ++v) tops[v] = splat(floor_), least_label[v] = Labels{};
    for (int64_t label = 0; label < classes_; label += kGroup) {
      const Score* rows[kGroup];
      for (int i = 0; i < kGroup; ++i) {
        rows[i] = scores + lesser(label + i, classes_ - 1) * strides_.label;
      }
      const Labels group = Labels{} + Lane<Labels>(lesser<int64_t>(label, INT16_MAX));
      each_vector(
          strides_.box, count,
          [&, tops = tops.data(), least_label = least_label.data()](int64_t first, auto fetch) {
            const uint64_t v = uint64_t(first) / kStep;
            V top = tops[v];
            for (const Score* row : rows) top = greater(fetch(row), top);
            least_label[v] = top > tops[v] ? group : least_label[v];
            tops[v] = top;
          });
    }
    for (int64_t v = 0; v < vectors; ++v) {
      for (uint64_t above = bits(tops[v] > floor_); above; above &= above - 1) {
        const int lane = lowest_bit(above);
        const int64_t box = begin + v * kStep + lane;
        const Score* row = scores_ + box * strides_.box;
        int64_t label = least_label[v][lane];
        while (Levels<Score>::of(row[label * strides_.label]) != tops[v][lane]) ++label;
        offer(row[label * strides_.label], box * classes_ + label);
      }
    }
  }

  // Calls `use(first, fetch)` for each vector of a line, where `fetch(line)` is its levels.
  template <class Use>
  static BOXOPS_INLINE void each_vector(int64_t stride, int64_t count, Use use) {
    int64_t first = 0;
    for (; stride == 1 && first + kStep <= count; first += kStep) {
      use(first, [=](const Score* line) { return Levels<Score>::read(line + first); });
    }
    for (; first < count; first += kStep) {
      use(first,
          [=](const Score* line) { return Levels<Score>::read(line, stride, first, count); });
    }
  }

  // Lists the places of a line's scores above the floor, which takes almost no branch.
  __attribute__((noinline)) int list_above(const Score* line, int64_t stride, int64_t count,
                                           uint32_t* places) const {
    const V floor = splat(floor_);
    int found = 0;
    for (int64_t begin = 0; begin < count; begin += 64) {
      uint64_t above = 0;
      const auto add = [&](int64_t first, auto fetch) BOXOPS_LAMBDA {
        above |= bits(fetch(line + begin * stride) > floor) << first;
      };
      if (stride == 1 && begin + 64 <= count) {
        if (found * 256 <= begin) {     // while hits are rare
          V even = floor, odd = floor;  // two, as each maximum waits for the last
          for (int first = 0; first < 64; first += 2 * kStep) {
            even = greater(Levels<Score>::read(line + begin + first), even);
            odd = greater(Levels<Score>::read(line + begin + first + kStep), odd);
          }
          if (!bits(greater(even, odd) > floor)) continue;
        }
        each_vector(1, 64, add);
      } else {
        each_vector(stride, lesser<int64_t>(64, count - begin), add);
      }
      found += list_bits(above, uint32_t(begin), places + found);
    }
    return found;
  }

  // Calls `use(i)` in order for each score above the floor, and for some that it has since passed.
  template <class Use>
  BOXOPS_INLINE void each_above(const Score* line, int64_t stride, int64_t count, Use use) {
    constexpr int64_t kRun = 2048;
    uint32_t places[kRun + kListSlack];
    for (int64_t begin = 0; begin < count; begin += kRun) {
      const int found =
          list_above(line + begin * stride, stride, lesser(kRun, count - begin), places);
      for (int i = 0; i < found; ++i) use(begin + places[i]);
    }
  }

  void offer_all(const Score* line, int64_t stride, int64_t count, int64_t index, int64_t step) {
    each_above(line, stride, count, [&](int64_t i) { offer(line[i * stride], index + i * step); });
  }

  BOXOPS_INLINE void offer(Score score, int64_t index) {
    const Key worst = best_.worst();
    best_.offer(score_key(score), uint32_t(index));
    if (best_.worst() != worst) floor_ = Levels<Score>::at_most(key_score<Wide>(best_.worst() + 1));
  }

  const Score* const scores_;
  const MulticlassProblem::Strides strides_;
  const int64_t classes_;
  const bool multi_label_;
  const Path path_;
  Shortlist<Key>& best_;
  Level floor_;  // only scores above it are of interest
};

}  // namespace boxops::cpu::BOXOPS_TARGET
