// The ops, for every device: each checks its arguments, allocates its result and calls the back
// end. schemas.cpp has their defaults.
#pragma once

#include <tuple>

#include "ops/arguments.h"

namespace boxops::ops {

using Text = const std::string&;
using Limit = std::optional<int64_t>;

Tensor box_iou(const Tensor& boxes1, const Tensor& boxes2, Text fmt, Text metric, bool aligned,
               double eps);
Tensor box_iou_loss(const Tensor& boxes1, const Tensor& boxes2, Text metric, double eps);
Tensor box_iou_backward(const Tensor& gradient, const Tensor& boxes1, const Tensor& boxes2,
                        Text fmt, Text metric, bool aligned, double eps, bool loss, bool by_second);
std::tuple<Tensor, Tensor> match_anchors(const Tensor& truths, const Tensor& anchors,
                                         double high_threshold, double low_threshold,
                                         bool allow_low_quality_matches);

Tensor nms(const Tensor& boxes, const Tensor& scores, double iou_threshold, Limit max_output,
           Text fmt, Text metric);
Tensor batched_nms(const Tensor& boxes, const Tensor& scores, const Tensor& idxs,
                   double iou_threshold, Limit max_output, Text fmt, Text metric);
std::tuple<Tensor, Tensor> soft_nms(const Tensor& boxes, const Tensor& scores, double iou_threshold,
                                    double sigma, double score_threshold, Text method,
                                    const std::optional<Tensor>& idxs, Limit max_output);
std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> multiclass_nms(
    const Tensor& boxes, const Tensor& scores, double score_threshold, double iou_threshold,
    int64_t max_output, bool multi_label, bool class_agnostic, Limit max_candidates, Text fmt);

}  // namespace boxops::ops
