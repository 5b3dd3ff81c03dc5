// The ops, for every front end and device: each checks its arguments, allocates its results and
// runs its kernel. The Python functions of the same names describe the arguments.
#pragma once

#include <string_view>
#include <vector>

#include "api/call.h"
#include "core/export.h"

namespace boxops::api {

using Text = std::string_view;
using Limit = std::optional<int64_t>;
using OptionalView = const std::optional<View>&;
using Views = const std::vector<View>&;
using Weights = std::optional<std::vector<double>>;

// For a front end's own messages: "[2, 4]", and the error "<name> must <accepted>, got <got>".
BOXOPS_EXPORT std::string describe(Sizes sizes);
[[noreturn]] BOXOPS_EXPORT void refuse(const char* name, const std::string& accepted,
                                       const std::string& got);

// overlap.cpp
BOXOPS_EXPORT void box_iou(Call& call, View boxes1, View boxes2, Text fmt, Text metric,
                           bool aligned, double eps);
BOXOPS_EXPORT void box_iou_loss(Call& call, View boxes1, View boxes2, Text metric, double eps);
// The result has the broadcast leading dimensions and the compute type. Returns whether it has one
// more dimension in front, which the caller must sum over. A `gradient` that has leading dimensions
// must be contiguous.
BOXOPS_EXPORT bool box_iou_backward(Call& call, View gradient, View boxes1, View boxes2, Text fmt,
                                    Text metric, bool aligned, double eps, bool loss,
                                    bool by_second);

// assignment.cpp
BOXOPS_EXPORT void linear_assignment(Call& call, View cost, bool maximize,
                                     std::optional<double> max_cost);
BOXOPS_EXPORT void match_queries(Call& call, View logits, View boxes, View truths, View labels,
                                 double class_weight, double l1_weight, double giou_weight,
                                 Text class_cost, double alpha, double gamma, Text fmt);

// fusion.cpp
BOXOPS_EXPORT void fuse_boxes(Call& call, Views boxes, Views scores, Views labels,
                              const Weights& weights, double iou_threshold);

// matching.cpp
BOXOPS_EXPORT void match_anchors(Call& call, View truths, View anchors, double high_threshold,
                                 double low_threshold, bool allow_low_quality_matches);
BOXOPS_EXPORT void match_boxes(Call& call, View detections, View truths, Text method,
                               double iou_threshold, OptionalView scores, Text fmt);

// polygons.cpp. On the host only: each rotated box's corners [N, 8] and its bounds in xywh.
BOXOPS_EXPORT void polygons(Call& call, View boxes, Text fmt);

// suppression.cpp
BOXOPS_EXPORT void nms(Call& call, View boxes, View scores, double iou_threshold, Limit max_output,
                       Text fmt, Text metric);
BOXOPS_EXPORT void batched_nms(Call& call, View boxes, View scores, View idxs, double iou_threshold,
                               Limit max_output, Text fmt, Text metric);
BOXOPS_EXPORT void merge_boxes(Call& call, View boxes, View scores, double iou_threshold,
                               OptionalView idxs, Text metric, Text method);
BOXOPS_EXPORT void soft_nms(Call& call, View boxes, View scores, double iou_threshold, double sigma,
                            double score_threshold, Text method, OptionalView idxs,
                            Limit max_output);
BOXOPS_EXPORT void multiclass_nms(Call& call, View boxes, View scores, double score_threshold,
                                  double iou_threshold, int64_t max_output, bool multi_label,
                                  bool class_agnostic, Limit max_candidates, Text fmt, Text metric);

// task_aligned.cpp
BOXOPS_EXPORT void match_task_aligned(Call& call, View scores, View boxes, View points, View truths,
                                      View labels, int64_t topk, double alpha, double beta,
                                      double min_size, Limit final_topk, Text fmt);

}  // namespace boxops::api
