// multiclass_nms: a scan of an image's scores offers its candidates to a shortlist. The scan is
// repeated with a longer list only if the first ran out.
#include "core/detections.h"
#include "cpu/nms.h"
#include "cpu/parallel.h"
#include "cpu/scan.h"

namespace boxops::cpu::BOXOPS_TARGET {
namespace {

// Of one image.
double scan_nanoseconds(const MulticlassProblem& problem) {
  const int64_t bytes = with_floats(problem.scores, [](const auto* type) { return sizeof(*type); });
  return problem.boxes_per_image * problem.classes * bytes * tuning::kScoreByteNanoseconds;
}

// Each thread scans a part of the boxes into a list of its own.
template <class Score>
void find_candidates(const MulticlassProblem& problem, const Score* scores, int64_t room,
                     Shortlist<KeyOf<Score>>& best, int threads) {
  using Key = KeyOf<Score>;
  const int64_t boxes = problem.boxes_per_image;
  threads = threads_for(scan_nanoseconds(problem), threads);
  if (threads == 1) return Scan<Score>(problem, scores, best).run(0, boxes);

  struct Found {
    int64_t count;
    Key worst;
  };
  const int64_t part = divide_up(
      boxes,
      lesser<int64_t>(threads, divide_up(boxes * problem.classes, tuning::kScoresPerThread)));
  const int64_t parts = divide_up(boxes, part), part_room = lesser(room, part * problem.classes);
  Scratch<Item<Key>> items(parts * part_room);
  Scratch<Found> found(parts);
  parallel_ranges(boxes, part, threads, [&](int64_t begin, int64_t end) {
    Shortlist<Key> list(part_room, false);
    Scan<Score>(problem, scores, list).run(begin, end);
    memcpy(items + begin / part * part_room, list.items(), list.count() * sizeof(Item<Key>));
    found[begin / part] = {list.count(), list.worst()};
  });
  for (int64_t i = 0; i < parts; ++i)
    best.merge(items + i * part_room, found[i].count, found[i].worst);
}

// Suppresses among the ranked candidates and writes the image's detections. Returns their number.
template <bool kRotated, class T, class Wide>
int64_t detect(const MulticlassProblem& problem, int64_t image, const uint32_t* candidates,
               int64_t count, int threads) {
  // The candidates' boxes in a row: upright ones as xyxy, rotated ones as they came.
  const Format format = kRotated ? problem.boxes.format : Format::xyxy;
  const int numbers = numbers_in(format);
  Scratch<T> values(count * numbers);
  Box<T>* const boxes = reinterpret_cast<Box<T>*>(values.data());
  Scratch<uint32_t> labels(count), order(count);
  const uint32_t classes = uint32_t(problem.classes);
  for (int64_t i = 0; i < count; ++i) {
    labels[i] = candidates[i] % classes;
    const int64_t offset = candidate_offset(problem, image, candidates[i]);
    if constexpr (!kRotated) {
      boxes[i] = load_box<T>(problem.boxes, offset);
    } else if (numbers == 5) {
      store(values + 5 * i, load_numbers<T, 5>(problem.boxes, offset));
    } else {
      store(values + 8 * i, load_numbers<T, 8>(problem.boxes, offset));
    }
    order[i] = uint32_t(i);
  }
  NmsProblem ranked{};
  ranked.formula = problem.formula;
  ranked.boxes = {{values, kDtypeOf<T>}, numbers, 1, format, false, problem.boxes.deviations};
  if (!problem.class_agnostic && classes > 1) ranked.labels = {{labels, Dtype::u32}, 1};
  ranked.max_output = problem.max_output;
  ranked.iou_threshold = problem.iou_threshold;
  const int64_t kept = suppress_ranked(ranked, order, count, threads);

  for (int64_t k = 0; k < kept; ++k) {
    write_detection<Wide>(problem, image, k, candidates[order[k]]);
    if constexpr (kRotated) {
      copy_rotated_box(problem, image, k, candidates[order[k]]);
    } else {
      detected_boxes<T>(problem, image)[k] = boxes[order[k]];
    }
  }
  return kept;
}

template <bool kRotated, class T, class Score>
void process_image(const MulticlassProblem& problem, const Score* all_scores, int64_t image,
                   int threads) {
  const Score* scores = all_scores + image * problem.score_strides.image;
  const int64_t boxes = problem.boxes_per_image;
  const int64_t most = problem.multi_label ? boxes * problem.classes : boxes;
  int64_t kept = 0;
  const auto attempt = [&](int64_t room) {
    Shortlist<KeyOf<Score>> best(room, Scan<Score>::keeps_order(problem));
    find_candidates(problem, scores, room, best, threads);
    Scratch<uint32_t> candidates(best.count());
    best.rank(candidates);
    const int64_t count = lesser(best.count(), problem.max_candidates);
    kept = detect<kRotated, T, Widened<Score>>(problem, image, candidates, count, threads);
    return kept == problem.max_output || count == problem.max_candidates || best.complete();
  };
  if (problem.max_candidates > 0) {
    with_growing_room(most, lesser(problem.max_output, problem.max_candidates), attempt);
  }
  problem.out.counts[image] = kept;
  for (int64_t k = kept; k < problem.max_output; ++k)
    write_padding<kRotated, T, Widened<Score>>(problem, image, k);
}

}  // namespace

void run(const MulticlassProblem& problem, int threads) {
  // The number of candidates is not known yet, so a full output stands in for it.
  const int64_t scores = problem.boxes_per_image * problem.classes;
  const double each_image = scan_nanoseconds(problem) +
                            lesser(scores, problem.max_output) * tuning::kSuppressedBoxNanoseconds;
  const int team = threads_for(problem.images * each_image, threads);
  with_floats(problem.scores, [&](const auto* values) {
    parallel_for(problem.images, team, [&](int64_t image) {
      const int own_threads = problem.images == 1 ? threads : 1;
      if (numbers_in(problem.boxes.format) > 4)
        return process_image<true, double>(problem, values, image, own_threads);
      if (problem.formula.wide)
        return process_image<false, double>(problem, values, image, own_threads);
      process_image<false, float>(problem, values, image, own_threads);
    });
  });
}

}  // namespace boxops::cpu::BOXOPS_TARGET
