// What a front end hands to an op: views of its arrays, a way to allocate results, and a device.
#pragma once

#include <forward_list>
#include <optional>
#include <span>
#include <string>

#include "core/any_problem.h"
#include "core/array.h"

namespace boxops::api {

using Sizes = std::span<const int64_t>;

// An array argument, whoever owns its memory. Strides count elements.
struct View {
  const char* name;
  const void* data;
  std::optional<Dtype> dtype;  // none if no kernel reads the type
  Sizes sizes, strides;
  // For messages: `spell_dtype(owner)` is the type as the caller knows it.
  const void* owner;
  std::string (*spell_dtype)(const void* owner);

  int64_t rank() const { return int64_t(sizes.size()); }
  // Dimension `d` counts from the end when negative.
  int64_t size(int64_t d) const { return sizes[d < 0 ? d + rank() : d]; }
  int64_t stride(int64_t d) const { return strides[d < 0 ? d + rank() : d]; }
};

// One call of an op, on one device. Results are numbered in the order in which the op returns them.
class Call {
 public:
  static constexpr int kMostResults = 5;

  explicit Call(bool on_host) : on_host(on_host) {}

  // Uninitialised and contiguous.
  virtual void* allocate(int result, Sizes sizes, Dtype dtype) = 0;
  virtual void run(AnyProblem problem) = 0;
  virtual void fill(void* memory, uint8_t byte, int64_t bytes) { memset(memory, byte, bytes); }
  // Cuts a result down to its first rows. Never asked on the host: see `OpenResult`.
  virtual void shorten(int /* result */, int64_t /* rows */) {}

  const bool on_host;

 protected:
  ~Call() = default;

  // "boxes[2]", for the view of an item of a list. It lasts as long as this call.
  const char* item_name(const char* list, size_t index) {
    return item_names_.emplace_front(list + ("[" + std::to_string(index) + "]")).c_str();
  }

 private:
  std::forward_list<std::string> item_names_;
};

}  // namespace boxops::api
