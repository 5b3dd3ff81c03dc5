// torch.ops.boxops: the schemas, and the step from tensors to the ops of csrc/api.
#include <torch/csrc/stable/ops.h>

#include "torch/call.h"
#include "torch/library.h"

namespace boxops::ops {
namespace {

using api::Limit;
using Text = const std::string&;
using OptionalTensor = const std::optional<Tensor>&;
using Tensors = const std::vector<Tensor>&;

Tensor box_iou(const Tensor& boxes1, const Tensor& boxes2, Text fmt, Text metric, bool aligned,
               double eps) {
  TensorCall call("boxes1", boxes1);
  api::box_iou(call, call.first(), call.view("boxes2", boxes2), fmt, metric, aligned, eps);
  return call.result();
}

Tensor box_iou_loss(const Tensor& boxes1, const Tensor& boxes2, Text metric, double eps) {
  TensorCall call("boxes1", boxes1);
  api::box_iou_loss(call, call.first(), call.view("boxes2", boxes2), metric, eps);
  return call.result();
}

Tensor box_iou_backward(const Tensor& gradient, const Tensor& boxes1, const Tensor& boxes2,
                        Text fmt, Text metric, bool aligned, double eps, bool loss,
                        bool by_second) {
  TensorCall call("boxes1", boxes1);
  // Without leading dimensions any strides will do, such as the zeros that `sum` hands back.
  const bool in_place = call.view("gradient", gradient).rank() <= (aligned ? 1 : 2);
  const Tensor dense = in_place ? gradient : torch::stable::contiguous(gradient);
  const bool in_runs = api::box_iou_backward(call, call.view("gradient", dense), call.first(),
                                             call.view("boxes2", boxes2), fmt, metric, aligned, eps,
                                             loss, by_second);
  const int64_t first_dimension = 0;
  const torch::headeronly::IntHeaderOnlyArrayRef over_runs(first_dimension);
  return in_runs ? torch::stable::sum(call.result(), over_runs) : call.result();
}

Tensor linear_assignment(const Tensor& cost, bool maximize, std::optional<double> max_cost) {
  TensorCall call("cost", cost);
  api::linear_assignment(call, call.first(), maximize, max_cost);
  return call.result();
}

auto match_anchors(const Tensor& truths, const Tensor& anchors, double high_threshold,
                   double low_threshold, bool allow_low_quality_matches) {
  TensorCall call("truths", truths);
  api::match_anchors(call, call.first(), call.view("anchors", anchors), high_threshold,
                     low_threshold, allow_low_quality_matches);
  return call.results<2>();
}

auto match_boxes(const Tensor& detections, const Tensor& truths, Text method, double iou_threshold,
                 OptionalTensor scores, Text fmt) {
  TensorCall call("detections", detections);
  api::match_boxes(call, call.first(), call.view("truths", truths), method, iou_threshold,
                   call.view("scores", scores), fmt);
  return call.results<2>();
}

Tensor match_queries(const Tensor& logits, const Tensor& boxes, const Tensor& truths,
                     const Tensor& labels, double class_weight, double l1_weight,
                     double giou_weight, Text class_cost, double alpha, double gamma, Text fmt) {
  TensorCall call("logits", logits);
  api::match_queries(call, call.first(), call.view("boxes", boxes), call.view("truths", truths),
                     call.view("labels", labels), class_weight, l1_weight, giou_weight, class_cost,
                     alpha, gamma, fmt);
  return call.result();
}

auto match_task_aligned(const Tensor& scores, const Tensor& boxes, const Tensor& points,
                        const Tensor& truths, const Tensor& labels, int64_t topk, double alpha,
                        double beta, double min_size, Limit final_topk, Text fmt) {
  TensorCall call("scores", scores);
  api::match_task_aligned(call, call.first(), call.view("boxes", boxes),
                          call.view("points", points), call.view("truths", truths),
                          call.view("labels", labels), topk, alpha, beta, min_size, final_topk,
                          fmt);
  return call.results<2>();
}

Tensor nms(const Tensor& boxes, const Tensor& scores, double iou_threshold, Limit max_output,
           Text fmt, Text metric) {
  TensorCall call("boxes", boxes);
  api::nms(call, call.first(), call.view("scores", scores), iou_threshold, max_output, fmt, metric);
  return call.result();
}

Tensor batched_nms(const Tensor& boxes, const Tensor& scores, const Tensor& idxs,
                   double iou_threshold, Limit max_output, Text fmt, Text metric) {
  TensorCall call("boxes", boxes);
  api::batched_nms(call, call.first(), call.view("scores", scores), call.view("idxs", idxs),
                   iou_threshold, max_output, fmt, metric);
  return call.result();
}

auto merge_boxes(const Tensor& boxes, const Tensor& scores, double iou_threshold,
                 OptionalTensor idxs, Text metric, Text method) {
  TensorCall call("boxes", boxes);
  api::merge_boxes(call, call.first(), call.view("scores", scores), iou_threshold,
                   call.view("idxs", idxs), metric, method);
  return call.results<3>();
}

auto fuse_boxes(Tensors boxes, Tensors scores, Tensors labels, const api::Weights& weights,
                double iou_threshold) {
  if (boxes.empty()) api::refuse("boxes", "hold the boxes of at least one model", "an empty list");
  TensorCall call("boxes[0]", boxes[0]);
  api::fuse_boxes(call, call.views("boxes", boxes), call.views("scores", scores),
                  call.views("labels", labels), weights, iou_threshold);
  return call.results<3>();
}

// Each step of Soft-NMS waits for the last, so a GPU is slower at it than a CPU and the two copies.
auto soft_nms(const Tensor& boxes, const Tensor& scores, double iou_threshold, double sigma,
              double score_threshold, Text method, OptionalTensor idxs, Limit max_output) {
  const auto run = [&](const Device& device, const Tensor& own_boxes, const Tensor& own_scores,
                       OptionalTensor own_idxs, Limit limit) {
    TensorCall call("boxes", own_boxes, device);
    api::soft_nms(call, call.first(), call.view("scores", own_scores), iou_threshold, sigma,
                  score_threshold, method, call.view("idxs", own_idxs), limit);
    return call.results<2>();
  };
  const Device& device = own_device();
  if (device.is_host) return run(kHost, boxes, scores, idxs, max_output);

  // Asked for no output, it only checks the arguments, which must come before any copy.
  run(device, boxes, scores, idxs, 0);
  device.check_may_wait(boxes);
  const auto to_host = [](const Tensor& tensor) {
    return torch::stable::to(tensor, torch::stable::Device(torch::headeronly::DeviceType::CPU));
  };
  const auto [kept, decayed] = run(kHost, to_host(boxes), to_host(scores),
                                   idxs ? std::optional(to_host(*idxs)) : std::nullopt, max_output);
  return std::tuple(torch::stable::to(kept, boxes.device()),
                    torch::stable::to(decayed, boxes.device()));
}

auto multiclass_nms(const Tensor& boxes, const Tensor& scores, double score_threshold,
                    double iou_threshold, int64_t max_output, bool multi_label, bool class_agnostic,
                    Limit max_candidates, Text fmt, Text metric) {
  TensorCall call("boxes", boxes);
  api::multiclass_nms(call, call.first(), call.view("scores", scores), score_threshold,
                      iou_threshold, max_output, multi_label, class_agnostic, max_candidates, fmt,
                      metric);
  return call.results<5>();
}

}  // namespace

// Saved models hold these schemas: a released one only gains trailing arguments with defaults.
void define_schemas(Library& library) {
  library.def(
      "box_iou(Tensor boxes1, Tensor boxes2, str fmt='xyxy', str metric='iou', bool aligned=False, "
      "float eps=1e-07) -> Tensor");
  library.def("box_iou_loss(Tensor boxes1, Tensor boxes2, str metric, float eps=1e-07) -> Tensor");
  library.def(
      "box_iou_backward(Tensor gradient, Tensor boxes1, Tensor boxes2, str fmt, str metric, "
      "bool aligned, float eps, bool loss, bool by_second) -> Tensor");
  library.def(
      "linear_assignment(Tensor cost, bool maximize=False, float? max_cost=None) -> Tensor");
  library.def(
      "match_anchors(Tensor truths, Tensor anchors, float high_threshold, float low_threshold, "
      "bool allow_low_quality_matches=False) -> (Tensor, Tensor)");
  library.def(
      "match_boxes(Tensor detections, Tensor truths, str method='optimal', "
      "float iou_threshold=0., Tensor? scores=None, str fmt='xyxy') -> (Tensor, Tensor)");
  library.def(
      "match_queries(Tensor logits, Tensor boxes, Tensor truths, Tensor labels, "
      "float class_weight=2., float l1_weight=5., float giou_weight=2., str class_cost='focal', "
      "float alpha=0.25, float gamma=2., str fmt='cxcywh') -> Tensor");
  library.def(
      "match_task_aligned(Tensor scores, Tensor boxes, Tensor points, Tensor truths, "
      "Tensor labels, int topk=10, float alpha=0.5, float beta=6., float min_size=0., "
      "int? final_topk=None, str fmt='xyxy') -> (Tensor, Tensor)");
  library.def(
      "nms(Tensor boxes, Tensor scores, float iou_threshold, int? max_output=None, "
      "str fmt='xyxy', str metric='iou') -> Tensor");
  library.def(
      "batched_nms(Tensor boxes, Tensor scores, Tensor idxs, float iou_threshold, "
      "int? max_output=None, str fmt='xyxy', str metric='iou') -> Tensor");
  library.def(
      "merge_boxes(Tensor boxes, Tensor scores, float iou_threshold, Tensor? idxs=None, "
      "str metric='iou', str method='enclose') -> (Tensor, Tensor, Tensor)");
  library.def(
      "fuse_boxes(Tensor[] boxes, Tensor[] scores, Tensor[] labels, float[]? weights=None, "
      "float iou_threshold=0.55) -> (Tensor, Tensor, Tensor)");
  library.def(
      "soft_nms(Tensor boxes, Tensor scores, float iou_threshold=0.3, float sigma=0.5, "
      "float score_threshold=0.001, str method='gaussian', Tensor? idxs=None, "
      "int? max_output=None) -> (Tensor, Tensor)");
  library.def(
      "multiclass_nms(Tensor boxes, Tensor scores, float score_threshold, float iou_threshold, "
      "int max_output=300, bool multi_label=False, bool class_agnostic=False, "
      "int? max_candidates=None, str fmt='xyxy', str metric='iou') "
      "-> (Tensor boxes, Tensor scores, Tensor labels, Tensor indices, Tensor counts)");
}

void register_kernels(Library& library) {
  library.impl("box_iou", boxed<box_iou>);
  library.impl("box_iou_loss", boxed<box_iou_loss>);
  library.impl("box_iou_backward", boxed<box_iou_backward>);
  library.impl("linear_assignment", boxed<linear_assignment>);
  library.impl("match_anchors", boxed<match_anchors>);
  library.impl("match_queries", boxed<match_queries>);
  library.impl("match_task_aligned", boxed<match_task_aligned>);
  library.impl("nms", boxed<nms>);
  library.impl("batched_nms", boxed<batched_nms>);
  library.impl("merge_boxes", boxed<merge_boxes>);
  library.impl("soft_nms", boxed<soft_nms>);
  library.impl("multiclass_nms", boxed<multiclass_nms>);
}

void register_cpu_only_kernels(Library& library) {
  library.impl("fuse_boxes", boxed<fuse_boxes>);
  library.impl("match_boxes", boxed<match_boxes>);
}

}  // namespace boxops::ops
