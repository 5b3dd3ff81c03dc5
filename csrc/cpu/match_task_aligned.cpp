// match_task_aligned, an image to a thread and a truth at a time. Points come in the order of a
// grid, so a truth misses most vectors of them, which their bounds show. Scores lie far apart in
// memory, and are read only for the candidates that overlap the truth.
#include "core/task_aligned.h"
#include "cpu/best_anchors.h"
#include "cpu/parallel.h"
#include "cpu/reader.h"

namespace boxops::cpu::BOXOPS_TARGET {
namespace {

using Problem = TaskAlignedProblem;
using tuning::kTileBoxes;

// What one thread takes for an anchor of an image, and for that anchor and a truth. Most pairs are
// passed over.
constexpr double kAnchorNanoseconds = 0.25, kPairNanoseconds = 0.1;
constexpr double kRotatedFactor = 4;

// The anchors' points as vectors, and the bounds of each vector.
template <class T>
class Points {
 public:
  explicit Points(const Problem& problem)
      : vectors(divide_up(problem.anchor_count, kLanes<T>)),
        points_(vectors),
        bounds_(divide_up(vectors, kLanes<T>)) {
    const Vec<T> nowhere = splat(T(NAN));
    for (int64_t v = 0; v < vectors; ++v) points_[v] = {nowhere, nowhere};
    for (int64_t anchor = 0; anchor < problem.anchor_count; ++anchor) {
      const Point<T> point = problem.point<T>(anchor);
      Point<Vec<T>>& lanes = points_[anchor / kLanes<T>];
      lanes.x[anchor % kLanes<T>] = point.x, lanes.y[anchor % kLanes<T>] = point.y;
    }
    for (int64_t v = 0; v < vectors; ++v) {
      const auto [x, y] = points_[v];
      const Box<T> own = across_lanes(widened(no_bounds<Vec<T>>(), {x, y, x, y}));
      Box<Vec<T>>& lanes = bounds_[v / kLanes<T>];
      const int lane = v % kLanes<T>;
      if (lane == 0) lanes = no_bounds<Vec<T>>();
      lanes.x1[lane] = own.x1, lanes.y1[lane] = own.y1;
      lanes.x2[lane] = own.x2, lanes.y2[lane] = own.y2;
    }
  }

  // Lists the vectors that may have a point strictly inside `box`, and returns how many.
  int64_t list_vectors(const Box<T>& box, uint32_t* out) const {
    const Box<Vec<T>> lanes = splat_record<Box>(box);
    int64_t count = 0;
    for (int64_t first = 0; first < vectors; first += kLanes<T>) {
      const uint64_t met = bits(touches(lanes, bounds_[first / kLanes<T>]));
      if (met) count += list_bits(met, uint32_t(first), out + count);
    }
    return count;
  }

  const Point<Vec<T>>& operator[](int64_t v) const { return points_[v]; }

  const int64_t vectors;

 private:
  Scratch<Point<Vec<T>>> points_;
  Scratch<Box<Vec<T>>> bounds_;
};

template <class Alignment, class T>
class ImageMatcher {
 public:
  ImageMatcher(const Problem& problem, const Points<T>& points, int64_t image)
      : problem_(problem),
        points_(points),
        image_(image),
        matches_(problem.matches + image * problem.anchor_count),
        weights_(problem.weights + image * problem.anchor_count),
        tile_(1),
        is_measured_(points.vectors),
        boxes_(points.vectors),
        closest_(points.vectors),
        overlaps_(points.vectors),
        listed_vectors_(points.vectors + kListSlack),
        candidates_(points.vectors * kLanes<T> + kListSlack),
        metrics_(points.vectors),
        candidate_overlaps_(points.vectors),
        claims_(lesser(problem.anchor_count, problem.truth_count * problem.topk)) {}

  void match() {
    memset(matches_, 0xff, problem_.anchor_count * sizeof(*matches_));
    memset(weights_, 0, problem_.anchor_count * sizeof(*weights_));
    memset(is_measured_, 0, points_.vectors * sizeof(bool));
    BestAnchors<T> best(problem_.topk);
    for (int64_t truth = 0; truth < problem_.truth_count; ++truth) {
      const Problem::ScoreColumn column = problem_.score_column(image_, truth);
      if (!column.exists) continue;
      pick_best(column, list_candidates(truth), best);
      for (const RankedAnchor<T>& picked : best) claim(truth, picked.anchor);
    }
    settle_claims();
  }

 private:
  using V = Vec<T>;
  using Metric = typename Alignment::Metric;

  // For each anchor, the truth that overlaps it most among those whose candidate it is.
  struct Closest {
    V overlap;
    MaskOf<V> truth;
  };

  // A claimed anchor. Until `settle_claims`, the anchor's entry in `matches_` is its claim's
  // number.
  struct Claim {
    int32_t anchor, truth;
    bool contested, kept;
    Fit<T> fit;
    int32_t next;  // the next claim that the same truth holds, or -1
  };

  static T lane_of(const V* vectors, int64_t index) {
    return load_at<T>(vectors, index * sizeof(T));
  }

  // Measures the predictions of the listed vectors that no earlier truth has met, a run at a time.
  void measure_boxes(int64_t vectors) {
    const uint32_t* const listed = listed_vectors_;
    for (int64_t i = 0; i < vectors; ++i) {
      const int64_t first = listed[i];
      if (is_measured_[first]) continue;
      int64_t run = 1;
      while (run < kTileBoxes / kLanes<T> && i + run < vectors && listed[i + run] == first + run &&
             !is_measured_[first + run]) {
        ++run;
      }
      tile_[0].fill(problem_.boxes, image_ * problem_.box_image_stride, first * kLanes<T>,
                    lesser(run * kLanes<T>, problem_.anchor_count - first * kLanes<T>));
      for (int64_t v = first; v < first + run; ++v) {
        boxes_[v] = tile_[0].vectors[v - first];
        closest_[v] = {splat(T(-1)), MaskOf<V>{}};
        is_measured_[v] = true;
      }
    }
  }

  // Works out a truth's overlaps, lists the candidates whose metric can be above 0, and returns how
  // many there are.
  int64_t list_candidates(int64_t truth) {
    const auto own_region = problem_.region<Alignment, T>(image_, truth);
    const int64_t vectors = points_.list_vectors(Alignment::bounds(own_region), listed_vectors_);
    measure_boxes(vectors);
    const auto region = splat_record<Alignment::template Region>(own_region);
    const auto box = splat_record<Metric::template Measured>(
        problem_.measured_truth<Alignment, T>(image_, truth));
    const V outside = splat(T(-1)), useless = problem_.beta.value > 0 ? V{} : outside;
    int64_t count = 0;
    for (int64_t i = 0; i < vectors; ++i) {
      const uint32_t v = listed_vectors_[i];
      const V anywhere = Problem::overlap<Alignment>(box, boxes_[v]);
      const V overlap = overlaps_[v] = Alignment::holds(region, points_[v]) ? anywhere : outside;
      Closest& closest = closest_[v];
      closest.truth =
          overlap > closest.overlap ? MaskOf<V>(splat(IntegerLike<T>(truth))) : closest.truth;
      closest.overlap = greater(overlap, closest.overlap);
      count += list_bits(bits(overlap > useless), v * kLanes<T>, candidates_ + count);
    }
    return count;
  }

  void pick_best(const Problem::ScoreColumn& column, int64_t count, BestAnchors<T>& best) {
    best.clear();
    if (count == 0) return;
    const int64_t vectors = divide_up(count, kLanes<T>);
    V* const metrics = metrics_;
    V* const overlaps = candidate_overlaps_;
    metrics[vectors - 1] = overlaps[vectors - 1] = V{};
    // A loop that does nothing else has many reads under way at once.
    with_floats(problem_.scores, [&](const auto* scores) BOXOPS_LAMBDA {
      const int64_t stride = problem_.score_anchor_stride;
      const uint32_t* const candidates = candidates_;
      const V* const by_anchor = overlaps_;
      scores += column.offset;
      for (int64_t i = 0; i < count; ++i) {
        const int64_t anchor = candidates[i];
        store(reinterpret_cast<T*>(metrics) + i, T(scores[anchor * stride]));
        store(reinterpret_cast<T*>(overlaps) + i, lane_of(by_anchor, anchor));
      }
    });
    for (int64_t v = 0; v < vectors; ++v) metrics[v] = problem_.metric(metrics[v], overlaps[v]);
    for (int64_t i = count; i < vectors * kLanes<T>; ++i) metrics[vectors - 1][i % kLanes<T>] = 0;

    V floor{};
    if (count > problem_.topk) {
      MetricFloor<T> piles;
      for (int64_t v = 0; v < vectors; ++v) piles.add(v, metrics[v]);
      floor = splat(piles.floor(problem_.topk));
    }
    for (int64_t v = 0; v < vectors; ++v) {
      uint64_t lanes = bits((metrics[v] >= floor) & (metrics[v] > 0));
      for (; lanes; lanes &= lanes - 1) {
        const int64_t i = v * kLanes<T> + lowest_bit(lanes);
        best.offer({lane_of(metrics, i), int32_t(candidates_[i])});
      }
    }
  }

  void claim(int64_t truth, int32_t anchor) {
    if (matches_[anchor] >= 0) {
      claims_[matches_[anchor]].contested = true;
    } else {
      matches_[anchor] = claim_count_;
      claims_[claim_count_++] = {
          anchor, int32_t(truth), false, false, {0, lane_of(overlaps_, anchor)}, -1};
    }
  }

  void settle_claims() {
    Scratch<int32_t> first_claims(problem_.truth_count);
    memset(first_claims, 0xff, problem_.truth_count * sizeof(int32_t));
    for (int32_t c = 0; c < claim_count_; ++c) {
      Claim& claim = claims_[c];
      if (claim.contested) {
        const Closest& closest = closest_[claim.anchor / kLanes<T>];
        claim.truth = int32_t(closest.truth[claim.anchor % kLanes<T>]);
        claim.fit.overlap = closest.overlap[claim.anchor % kLanes<T>];
      }
      const T score = problem_.score<T>(problem_.score_column(image_, claim.truth), claim.anchor);
      claim.fit.metric = problem_.metric(score, claim.fit.overlap);
      claim.next = first_claims[claim.truth];
      first_claims[claim.truth] = c;
    }
    BestAnchors<T> kept(lesser<int64_t>(problem_.final_topk, claim_count_));
    for (int64_t truth = 0; truth < problem_.truth_count; ++truth) {
      kept.clear();
      for (int32_t c = first_claims[truth]; c >= 0; c = claims_[c].next) {
        kept.offer({claims_[c].fit.metric, claims_[c].anchor});
      }
      Fit<T> largest{0, 0};
      for (const RankedAnchor<T>& own : kept) {
        const Fit<T>& fit = claims_[matches_[own.anchor]].fit;
        largest = {greater(fit.metric, largest.metric), greater(fit.overlap, largest.overlap)};
      }
      for (const RankedAnchor<T>& own : kept) {
        Claim& claim = claims_[matches_[own.anchor]];
        weights_[own.anchor] = anchor_weight(claim.fit, largest);
        claim.kept = true;
      }
    }
    for (int32_t c = 0; c < claim_count_; ++c) {
      matches_[claims_[c].anchor] = claims_[c].kept ? claims_[c].truth : -1;
    }
  }

  const Problem& problem_;
  const Points<T>& points_;
  const int64_t image_;
  int64_t* const matches_;
  float* const weights_;
  Scratch<Tile<Metric, T>> tile_;

  // For each vector of anchors. The last two are set only where the first is.
  Scratch<bool> is_measured_;
  Scratch<typename Metric::template Measured<V>> boxes_;
  Scratch<Closest> closest_;

  // Of the current truth. `overlaps_` goes by anchor, and the last two by place in `candidates_`.
  Scratch<V> overlaps_;
  Scratch<uint32_t> listed_vectors_, candidates_;
  Scratch<V> metrics_, candidate_overlaps_;

  Scratch<Claim> claims_;
  int32_t claim_count_ = 0;
};

// Of all images, without the padding.
int64_t count_truths(const Problem& problem) {
  int64_t count = 0;
  for (int64_t image = 0; image < problem.images; ++image) {
    for (int64_t truth = 0; truth < problem.truth_count; ++truth) {
      count += problem.score_column(image, truth).exists;
    }
  }
  return count;
}

}  // namespace

void run(const TaskAlignedProblem& problem, int threads) {
  with_alignment(problem, [&]<class Alignment, class T>(Alignment, T) {
    const double each_anchor =
        (problem.images * kAnchorNanoseconds + count_truths(problem) * kPairNanoseconds) *
        (Alignment::Metric::kRotated ? kRotatedFactor : 1);
    threads = threads_for(problem.anchor_count * each_anchor, threads);
    const Points<T> points(problem);
    parallel_for(problem.images, threads, [&](int64_t image) {
      ImageMatcher<Alignment, T>(problem, points, image).match();
    });
  });
}

}  // namespace boxops::cpu::BOXOPS_TARGET
