// multiclass_nms: one pass over an image's scores, along whichever axis is contiguous, offers its
// candidates to a shortlist. The pass is repeated with a longer list only if the first ran out.
#include "core/detections.h"
#include "cpu/kernels.h"
#include "cpu/parallel.h"
#include "cpu/ranking.h"

namespace boxops::cpu::BOXOPS_TARGET {
namespace {

// Finds the candidates among a range of one image's boxes. A candidate's index is
// box * classes + class.
template <class Score>
class Scan {
 public:
  using Key = KeyOf<Score>;
  using Wide = Widened<Score>;

  Scan(const MulticlassProblem& problem, const Score* scores, Shortlist<Key>& best)
      : scores_(scores),
        strides_(problem.score_strides),
        classes_(problem.classes),
        multi_label_(problem.multi_label),
        best_(best),
        floor_(Wide(problem.score_threshold)) {}

  static bool goes_along_boxes(const MulticlassProblem& problem) {
    const MulticlassProblem::Strides strides = problem.score_strides;
    return problem.classes < kStep || (strides.label != 1 && strides.box < strides.label);
  }

  void along_classes(int64_t begin, int64_t end) {
    for (int64_t box = begin; box < end; ++box) {
      const Score* row = scores_ + box * strides_.box;
      const V top = top_of(row, strides_.label, classes_);
      if (!bits(top > floor_)) continue;
      if (multi_label_) {
        offer_all(row, strides_.label, classes_, box * classes_, 1);
        continue;
      }
      const Wide score = greatest(top);
      for (int64_t first = 0;; first += kStep) {
        if (const uint64_t equal = bits(read(row, strides_.label, first, classes_) == score)) {
          offer(score, box * classes_ + first + lowest_bit(equal));
          break;
        }
      }
    }
  }

  void along_boxes(int64_t begin, int64_t end) {
    const Score* scores = scores_ + begin * strides_.box;
    if (multi_label_) {
      for (int64_t label = 0; label < classes_; ++label) {
        offer_all(scores + label * strides_.label, strides_.box, end - begin,
                  begin * classes_ + label, classes_);
      }
      return;
    }
    // The best score of each box, a few classes at a time. Only a candidate needs its class.
    const int64_t count = end - begin, vectors = divide_up(count, kStep);
    Scratch<V> tops(vectors);
    Scratch<Vec<IntegerLike<Wide>>> top_group(vectors);
    for (int64_t v = 0; v < vectors; ++v)
      tops[v] = splat(floor_), top_group[v] = splat(IntegerLike<Wide>(0));
    constexpr int kGroup = 4;
    for (int64_t label = 0; label < classes_; label += kGroup) {
      const Score* rows[kGroup];
      for (int i = 0; i < kGroup; ++i)
        rows[i] = scores + lesser(label + i, classes_ - 1) * strides_.label;
      const auto group = splat(IntegerLike<Wide>(label));
      each_vector(strides_.box, count,
                  [&, tops = tops.data(), top_group = top_group.data()](int64_t first, auto fetch) {
                    const uint64_t v = uint64_t(first) / kStep;
                    V top = tops[v];
                    for (const Score* row : rows) top = greater(fetch(row), top);
                    top_group[v] = top > tops[v] ? group : top_group[v];
                    tops[v] = top;
                  });
    }
    for (int64_t v = 0; v < vectors; ++v) {
      for (uint64_t above = bits(tops[v] > floor_); above; above &= above - 1) {
        const int lane = lowest_bit(above);
        const int64_t box = begin + v * kStep + lane;
        int64_t label = top_group[v][lane];
        while (Wide(scores_[box * strides_.box + label * strides_.label]) != tops[v][lane]) ++label;
        offer(tops[v][lane], box * classes_ + label);
      }
    }
  }

 private:
  using V = Vec<Wide>;
  static constexpr int kStep = kLanes<Wide>;

  // The scores from `first` on; NaN past `count`.
  static BOXOPS_INLINE V read(const Score* line, int64_t stride, int64_t first, int64_t count) {
    V scores = splat(Wide(NAN));
    if (first + kStep <= count) {
      if (stride == 1) return load_widened(line + first);
      BOXOPS_UNROLL
      for (int lane = 0; lane < kStep; ++lane) scores[lane] = Wide(line[(first + lane) * stride]);
      return scores;
    }
    for (int lane = 0; lane < count - first; ++lane) {
      scores[lane] = Wide(line[(first + lane) * stride]);
    }
    return scores;
  }

  // Calls `use(first, fetch)` for each vector of a line, where `fetch(line)` is its `read`.
  template <class Use>
  static BOXOPS_INLINE void each_vector(int64_t stride, int64_t count, Use use) {
    int64_t first = 0;
    for (; stride == 1 && first + kStep <= count; first += kStep) {
      use(first, [=](const Score* line) { return load_widened(line + first); });
    }
    for (; first < count; first += kStep) {
      use(first, [=](const Score* line) { return read(line, stride, first, count); });
    }
  }

  // In each lane, the greatest of `floor_` and some of the scores; every score is in some lane.
  BOXOPS_INLINE V top_of(const Score* line, int64_t stride, int64_t count) const {
    V top = splat(floor_);
    if (stride != 1 || count < kStep) {
      each_vector(stride, count, [&](int64_t, auto fetch) { top = greater(fetch(line), top); });
      return top;
    }
    V other = greater(load_widened(line + count - kStep), top);
    int64_t first = 0;
    for (; first + 2 * kStep < count; first += 2 * kStep) {
      top = greater(load_widened(line + first), top);
      other = greater(load_widened(line + first + kStep), other);
    }
    if (first + kStep < count) top = greater(load_widened(line + first), top);
    return greater(top, other);
  }

  void offer_all(const Score* line, int64_t stride, int64_t count, int64_t index, int64_t step) {
    constexpr int64_t kRun = 64;
    for (int64_t begin = 0; begin < count; begin += kRun) {
      const V floor = splat(floor_);
      uint64_t above = 0;
      each_vector(stride, lesser(kRun, count - begin), [&](int64_t first, auto fetch) {
        above |= bits(fetch(line + begin * stride) > floor) << first;
      });
      for (; above; above &= above - 1) {
        const int64_t i = begin + lowest_bit(above);
        offer(Wide(line[i * stride]), index + i * step);
      }
    }
  }

  BOXOPS_INLINE void offer(Wide score, int64_t index) {
    const Key worst = best_.worst();
    best_.offer(score_key(score), uint32_t(index));
    if (best_.worst() != worst) floor_ = key_score<Wide>(best_.worst() + 1);
  }

  const Score* const scores_;
  const MulticlassProblem::Strides strides_;
  const int64_t classes_;
  const bool multi_label_;
  Shortlist<Key>& best_;
  Wide floor_;  // only scores above it are of interest
};

// Each thread scans a part of the boxes into a list of its own.
template <class Score>
void find_candidates(const MulticlassProblem& problem, const Score* scores, int64_t room,
                     Shortlist<KeyOf<Score>>& best, int threads) {
  using Key = KeyOf<Score>;
  const auto scan = [&](Shortlist<Key>& list, int64_t begin, int64_t end) {
    Scan<Score> pass(problem, scores, list);
    Scan<Score>::goes_along_boxes(problem) ? pass.along_boxes(begin, end)
                                           : pass.along_classes(begin, end);
  };
  const int64_t boxes = problem.boxes_per_image;
  if (threads == 1) return scan(best, 0, boxes);

  struct Found {
    int64_t count;
    Key worst;
  };
  const int64_t part = divide_up(
      boxes,
      lesser<int64_t>(threads, divide_up(2 * boxes * problem.classes, tuning::kParallelScores)));
  const int64_t parts = divide_up(boxes, part), part_room = lesser(room, part * problem.classes);
  Scratch<Item<Key>> items(parts * part_room);
  Scratch<Found> found(parts);
  parallel_ranges(boxes, part, threads, [&](int64_t begin, int64_t end) {
    Shortlist<Key> list(part_room, false);
    scan(list, begin, end);
    memcpy(items + begin / part * part_room, list.items(), list.count() * sizeof(Item<Key>));
    found[begin / part] = {list.count(), list.worst()};
  });
  for (int64_t i = 0; i < parts; ++i)
    best.merge(items + i * part_room, found[i].count, found[i].worst);
}

// Suppresses among the ranked candidates and writes the image's detections. Returns their number.
template <class T, class Wide>
int64_t detect(const MulticlassProblem& problem, int64_t image, const uint32_t* candidates,
               int64_t count, int threads) {
  Scratch<Box<T>> boxes(count);
  Scratch<uint32_t> labels(count), order(count);
  const uint32_t classes = uint32_t(problem.classes);
  for (int64_t i = 0; i < count; ++i) {
    labels[i] = candidates[i] % classes;
    boxes[i] = candidate_box<T>(problem, image, candidates[i]);
    order[i] = uint32_t(i);
  }
  NmsProblem ranked{};
  ranked.formula = problem.formula;
  ranked.boxes = {{boxes, kDtypeOf<T>}, 4, 1, Format::xyxy, false};
  if (!problem.class_agnostic) ranked.labels = {{labels, Dtype::u32}, 1};
  ranked.max_output = problem.max_output;
  ranked.iou_threshold = problem.iou_threshold;
  const int64_t kept = suppress_ranked(ranked, order, count, threads);

  for (int64_t k = 0; k < kept; ++k) {
    write_detection<T, Wide>(problem, image, k, candidates[order[k]], boxes[order[k]]);
  }
  return kept;
}

template <class T, class Score>
void process_image(const MulticlassProblem& problem, const Score* all_scores, int64_t image,
                   int threads) {
  const Score* scores = all_scores + image * problem.score_strides.image;
  const int64_t boxes = problem.boxes_per_image;
  const bool along_boxes = Scan<Score>::goes_along_boxes(problem);
  const int64_t most = problem.multi_label ? boxes * problem.classes : boxes;
  int64_t kept = 0;
  const auto attempt = [&](int64_t room) {
    Shortlist<KeyOf<Score>> best(room, !(along_boxes && problem.multi_label));
    find_candidates(problem, scores, room, best, threads);
    Scratch<uint32_t> candidates(best.count());
    best.rank(candidates);
    const int64_t count = lesser(best.count(), problem.max_candidates);
    kept = detect<T, Widened<Score>>(problem, image, candidates, count, threads);
    return kept == problem.max_output || count == problem.max_candidates || best.complete();
  };
  if (problem.max_candidates > 0) {
    with_growing_room(most, lesser(problem.max_output, problem.max_candidates), attempt);
  }
  problem.out.counts[image] = kept;
  for (int64_t k = kept; k < problem.max_output; ++k)
    write_padding<T, Widened<Score>>(problem, image, k);
}

}  // namespace

void multiclass_nms(const MulticlassProblem& problem, int threads) {
  if (problem.images * problem.boxes_per_image * problem.classes < tuning::kParallelScores) {
    threads = 1;
  }
  with_floats(problem.scores, [&](const auto* scores) {
    parallel_for(problem.images, threads, [&](int64_t image) {
      const int own_threads = problem.images == 1 ? threads : 1;
      if (problem.formula.wide) return process_image<double>(problem, scores, image, own_threads);
      process_image<float>(problem, scores, image, own_threads);
    });
  });
}

}  // namespace boxops::cpu::BOXOPS_TARGET
