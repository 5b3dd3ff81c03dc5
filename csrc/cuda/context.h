// What the caller of a launch sequence provides: a stream, memory, and a way to hear back.
#pragma once

#include <cstdint>
#include <functional>

namespace boxops::cuda {

// How a kernel tells the host the size of its result.
struct CountChannel {
  volatile int64_t* count;  // host memory that the device can write; -1 until it does
  unsigned* arrivals;       // device memory that is 0 before and after each launch
};

class Context {
 public:
  explicit Context(void* stream) : stream(stream) {}

  // Uninitialised device memory, aligned to 16 bytes, that lasts for the work on `stream`.
  template <class T>
  T* take(int64_t count) {
    return static_cast<T*>(allocate(count * int64_t(sizeof(T))));
  }

  // Calls `enqueue`, then waits for the count that its kernels send.
  virtual int64_t wait_for_count(const std::function<void(CountChannel)>& enqueue) = 0;

  void* const stream;

 protected:
  ~Context() = default;
  virtual void* allocate(int64_t bytes) = 0;
};

}  // namespace boxops::cuda
