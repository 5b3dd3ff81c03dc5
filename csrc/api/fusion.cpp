// The op that combines several models' boxes.

#include "api/names.h"
#include "api/results.h"
#include "core/merging.h"

namespace boxops::api {
namespace {

void check_one_a_model(const char* name, size_t size, size_t models) {
  if (size == models) return;
  refuse(name, "have " + std::to_string(models) + " items, one for each model in boxes",
         std::to_string(size));
}

}  // namespace

void fuse_boxes(Call& call, Views boxes, Views scores, Views labels, const Weights& weights,
                double iou_threshold) {
  if (boxes.empty()) refuse("boxes", "hold the boxes of at least one model", "an empty list");
  check_one_a_model("scores", scores.size(), boxes.size());
  check_one_a_model("labels", labels.size(), boxes.size());
  if (weights) check_one_a_model("weights", weights->size(), boxes.size());
  check_fraction("iou_threshold", iou_threshold);

  FuseProblem problem{};
  std::vector<FuseProblem::Model> models;
  bool wide_scores = false;
  for (size_t m = 0; m < boxes.size(); ++m) {
    View own = boxes[m];
    const BoxView view = box_view(own, parse_format("xyxy", Formats::upright), "N");
    const int64_t count = own.size(0);
    const double weight = weights ? finite_and_not_negative("weights", (*weights)[m]) : 1;
    models.push_back({view, column(scores[m], floating_array(scores[m]), count),
                      column(labels[m], integer_array(labels[m]), count), count, weight});
    check_candidate_count("boxes", problem.count += count);
    problem.total_weight += weight;
    problem.wide |= Precision{*own.dtype}.wide;
    wide_scores |= Precision{*scores[m].dtype}.wide_result;
  }
  if (problem.total_weight == 0) refuse("weights", "have a sum above 0", "0");

  OpenResult fused_boxes(call, 0, problem.count, float_type(problem.wide), 4);
  OpenResult fused_scores(call, 1, problem.count, float_type(wide_scores));
  OpenResult fused_labels(call, 2, problem.count, Dtype::i64);
  int64_t fused = 0;
  problem.models = models.data();
  problem.model_count = std::ssize(models);
  problem.iou_threshold = iou_threshold;
  problem.boxes = fused_boxes.data();
  problem.scores = {fused_scores.data(), wide_scores};
  problem.labels = fused_labels.data<int64_t>();
  problem.fused_count = &fused;
  if (problem.count > 0) call.run(&problem);
  fused_boxes.close(fused);
  fused_scores.close(fused);
  fused_labels.close(fused);
}

}  // namespace boxops::api
