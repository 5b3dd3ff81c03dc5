// The launch sequences of the CUDA kernels. They enqueue work and return; none of them waits.
#pragma once

#include "core/problems.h"

namespace boxops::cuda {

// What the caller provides.
class Context {
 public:
  explicit Context(void* stream) : stream(stream) {}

  // Uninitialised device memory, aligned to 16 bytes, that lasts for the work on `stream`.
  template <class T>
  T* take(int64_t count) {
    return static_cast<T*>(allocate(count * int64_t(sizeof(T))));
  }

  void* const stream;

 protected:
  ~Context() = default;
  virtual void* allocate(int64_t bytes) = 0;
};

// How a kernel tells the host the size of its result.
struct Mailbox {
  volatile int64_t* count;  // host memory that the device can write; -1 until it does
  unsigned* arrivals;       // device memory that is 0 before and after each launch
};

void box_iou(const IouProblem& problem, Context& context);
void box_iou_backward(const GradientProblem& problem, Context& context);
void match_anchors(const AnchorProblem& problem, Context& context);
// `kept` has room for `problem.max_output` indices.
void nms(const NmsProblem& problem, int64_t* kept, Mailbox mailbox, Context& context);
void soft_nms(const SoftNmsProblem& problem, Mailbox mailbox, Context& context);
void multiclass_nms(const MulticlassProblem& problem, Context& context);

}  // namespace boxops::cuda
