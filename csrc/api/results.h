// The types of the ops' results, and their allocation.
#pragma once

#include <initializer_list>

#include "api/call.h"
#include "core/problems.h"
#include "cpu/scratch.h"

namespace boxops::api {

// The one rule for types. Integers and doubles compute in double, and the rest in float. A result
// is double only if an input is.
struct Precision {
  bool wide = false;
  bool wide_result = false;

  Precision(std::initializer_list<Dtype> inputs) {
    for (const Dtype dtype : inputs) {
      wide |= dtype == Dtype::f64 || !is_floating(dtype);
      wide_result |= dtype == Dtype::f64;
    }
  }
};

inline Dtype float_type(bool wide) { return wide ? Dtype::f64 : Dtype::f32; }

int64_t bytes_of(Dtype dtype);

// As `Call::allocate`, after refusing a size that would overflow.
void* allocate(Call& call, int result, Sizes sizes, Dtype dtype);

template <class T = void>
T* allocate(Call& call, int result, std::initializer_list<int64_t> sizes, Dtype dtype) {
  return static_cast<T*>(allocate(call, result, Sizes(sizes.begin(), sizes.size()), dtype));
}

// A result whose number of rows only the kernel finds out. On the host the kernel writes to scratch
// memory, so that the result holds no more than it needs.
class OpenResult {
 public:
  // A vector if `columns` is 0, and else a matrix.
  OpenResult(Call& call, int result, int64_t most_rows, Dtype dtype, int64_t columns = 0);

  template <class T = void>
  T* data() const {
    return static_cast<T*>(data_);
  }

  void close(int64_t rows);

 private:
  void* allocate_rows(int64_t rows);

  Call& call_;
  const int result_;
  const Dtype dtype_;
  const int64_t columns_, row_bytes_;
  cpu::Scratch<char> scratch_;
  void* const data_;
};

}  // namespace boxops::api
