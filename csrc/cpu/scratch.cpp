#include "cpu/scratch.h"

#if defined(_WIN32)
#include <malloc.h>
#else
#include <sys/mman.h>
#endif

#include <cstdlib>
#include <memory>
#include <new>

namespace boxops::cpu {
namespace {

constexpr size_t kLine = 64;
constexpr size_t kHugePage = size_t(2) << 20;

// The most that a thread retains between calls. AddressSanitizer sees the ends of a block only if
// each is allocated on its own.
#if defined(__SANITIZE_ADDRESS__)
constexpr size_t kStackBytes = 0;
#else
constexpr size_t kStackBytes = size_t(16) << 20;
#endif

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

#if defined(_WIN32)
void* allocate(size_t bytes, size_t alignment) {
  void* const block = _aligned_malloc(bytes, alignment);
  if (!block) throw_out_of_memory();
  return block;
}

void release(void* block) { _aligned_free(block); }
#else
void* allocate(size_t bytes, size_t alignment) {
  void* block;
  if (posix_memalign(&block, alignment, bytes) != 0) throw_out_of_memory();
  return block;
}

void release(void* block) { free(block); }
#endif

struct Stack {
  char* base;
  size_t used;
};

thread_local Stack stack{};

// The memory's owner is apart from `stack`, since each use of a thread-local that has a destructor
// costs a further lookup.
char* new_stack_memory() {
  thread_local const std::unique_ptr<void, void (*)(void*)> memory(allocate(kStackBytes, kLine),
                                                                   release);
  return static_cast<char*>(memory.get());
}

}  // namespace

void* take_scratch(size_t bytes) {
  Stack& own = stack;
  if (own.used + round_up(bytes, kLine) >= kStackBytes) {
    void* block = allocate(bytes, bytes < kHugePage ? kLine : kHugePage);
    prefer_huge_pages(block, bytes);
    return block;
  }
  if (!own.base) own.base = new_stack_memory();
  void* block = own.base + own.used;
  own.used += round_up(bytes, kLine);
  return block;
}

void give_back_scratch(void* block, size_t bytes) {
  Stack& own = stack;
  if (own.base && uintptr_t(block) - uintptr_t(own.base) < kStackBytes) {
    own.used -= round_up(bytes, kLine);
  } else {
    release(block);
  }
}

void throw_out_of_memory() {
  struct OutOfMemory : std::bad_alloc {
    const char* what() const noexcept override {
      return "boxops can't allocate memory to work on this many boxes: out of memory";
    }
  };
  throw OutOfMemory();
}

void prefer_huge_pages([[maybe_unused]] void* block, [[maybe_unused]] size_t bytes) {
#if defined(MADV_HUGEPAGE)
  const uintptr_t first = round_up(uintptr_t(block), kHugePage);
  const uintptr_t last = (uintptr_t(block) + bytes) / kHugePage * kHugePage;
  if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
#endif
}

}  // namespace boxops::cpu
