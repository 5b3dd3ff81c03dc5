// Working memory for the CPU kernels.
#pragma once

#include <cstddef>

#include "core/arithmetic.h"

namespace boxops::cpu {

// Blocks are aligned to a cache line, and must be given back by their thread in reverse order.
// Small ones come from a per-thread stack that stays mapped, because fresh pages would cost more
// than a small call does; the rest return to the system at once. Throws std::bad_alloc.
void* take_scratch(size_t bytes);
void give_back_scratch(void* block, size_t bytes);

[[noreturn]] void throw_out_of_memory();

// Asks for huge pages under a large fresh block, whose page faults would dominate its first write.
void prefer_huge_pages(void* block, size_t bytes);

// An uninitialised array that lives until the end of its scope.
template <class T>
class Scratch {
 public:
  BOXOPS_INLINE explicit Scratch(int64_t count)
      : bytes_(size_t(count) * sizeof(T)), data_(static_cast<T*>(take_scratch(bytes_))) {}
  BOXOPS_INLINE ~Scratch() { give_back_scratch(data_, bytes_); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  BOXOPS_INLINE T* data() const { return data_; }
  BOXOPS_INLINE operator T*() const { return data_; }

 private:
  size_t bytes_;
  T* data_;
};

}  // namespace boxops::cpu
