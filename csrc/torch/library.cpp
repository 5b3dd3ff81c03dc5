// How an op's exceptions reach torch.
#include "torch/library.h"

#include <cstdio>
#include <new>

#if defined(_WIN32)
#include <windows.h>
#endif

namespace boxops::ops {
namespace {

void run_kernel(BoxedKernel kernel, StableIValue* stack, uint64_t arguments, uint64_t results) {
  try {
    kernel(stack, arguments, results);
  } catch (const std::bad_alloc&) {
    throw_out_of_memory(false, "more working memory for this many boxes");
  }
}

}  // namespace

#if defined(_WIN32)

// torch is built by MSVC, whose code cannot catch our exceptions: the process would end. So each is
// caught here, and Microsoft's C++ library, which torch has loaded, throws one of its own kind.
namespace {

// The functions through which its headers throw, by their mangled names.
constexpr char kThrowInvalidArgument[] = "?_Xinvalid_argument@std@@YAXPEBD@Z";
constexpr char kThrowRuntimeError[] = "?_Xruntime_error@std@@YAXPEBD@Z";

struct Failure {
  const char* thrower = nullptr;
  char message[2048];
};

[[gnu::noinline]] void run_catching(BoxedKernel kernel, StableIValue* stack, uint64_t arguments,
                                    uint64_t results, Failure& failure) {
  try {
    run_kernel(kernel, stack, arguments, results);
  } catch (const std::exception& error) {
    const bool refused = dynamic_cast<const std::invalid_argument*>(&error);
    failure.thrower = refused ? kThrowInvalidArgument : kThrowRuntimeError;
    std::snprintf(failure.message, sizeof(failure.message), "%s", error.what());
  }
}

}  // namespace

// The new exception passes through this frame, which must have nothing to catch or destroy.
void run_boxed(BoxedKernel kernel, StableIValue* stack, uint64_t arguments, uint64_t results) {
  Failure failure;
  run_catching(kernel, stack, arguments, results, failure);
  if (!failure.thrower) return;
  if (const auto address = GetProcAddress(GetModuleHandleW(L"msvcp140.dll"), failure.thrower)) {
    reinterpret_cast<void (*)(const char*)>(reinterpret_cast<void*>(address))(failure.message);
  }
  // A torch without that library can still raise an error of its own.
  aoti_torch_check(false, __func__, __FILE__, __LINE__, failure.message);
}

#else

void run_boxed(BoxedKernel kernel, StableIValue* stack, uint64_t arguments, uint64_t results) {
  run_kernel(kernel, stack, arguments, results);
}

#endif

}  // namespace boxops::ops
