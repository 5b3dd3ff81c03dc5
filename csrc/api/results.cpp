#include "api/results.h"

#include <algorithm>
#include <stdexcept>

#include "api/arguments.h"

namespace boxops::api {

int64_t bytes_of(Dtype dtype) {
  return with_numbers<double>({nullptr, dtype}, [](const auto* type) { return sizeof(*type); });
}

void* allocate(Call& call, int result, Sizes sizes, Dtype dtype) {
  double elements = 1;
  for (const int64_t size : sizes) elements *= double(std::max<int64_t>(size, 1));
  if (elements >= 0x1p60) {
    throw std::runtime_error("boxops can't allocate memory for a result of shape " +
                             describe(sizes) + ": its size would overflow");
  }
  return call.allocate(result, sizes, dtype);
}

OpenResult::OpenResult(Call& call, int result, int64_t most_rows, Dtype dtype, int64_t columns)
    : call_(call),
      result_(result),
      dtype_(dtype),
      columns_(columns),
      row_bytes_(std::max<int64_t>(columns, 1) * bytes_of(dtype)),
      scratch_(call_.on_host ? most_rows * row_bytes_ : 0),
      data_(call_.on_host ? scratch_.data() : allocate_rows(most_rows)) {}

void* OpenResult::allocate_rows(int64_t rows) {
  const int64_t sizes[]{rows, columns_};
  return allocate(call_, result_, Sizes(sizes, columns_ ? 2 : 1), dtype_);
}

void OpenResult::close(int64_t rows) {
  if (!call_.on_host) return call_.shorten(result_, rows);
  void* const exact = allocate_rows(rows);
  if (rows > 0) memcpy(exact, data_, rows * row_bytes_);
}

}  // namespace boxops::api
