#include "cpu/runtime/memory.h"

#include <algorithm>
#include <cstring>

#include "cpu/tuning.h"

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace jaxops {
namespace {

constexpr int64_t kHugePage = 2 << 20;

// Sanitized builds do not round small blocks up for reuse, because AddressSanitizer sees an overrun
// only at the true end of a block.
#ifdef JAXOPS_SANITIZE
constexpr int64_t kSmallBytes = 0;
#else
constexpr int64_t kSmallBytes = cpu_tuning::kSmallScratchBytes;
#endif

struct SpareBlocks {
  std::unique_ptr<char[]> blocks[cpu_tuning::kSpareScratchBlocks];
  int count = 0;
};
thread_local SpareBlocks spare_blocks;

}  // namespace

bool huge_pages_enabled() {
#ifdef MADV_HUGEPAGE
  static const bool enabled = [] {
    const char* setting = std::getenv("JAXOPS_HUGE_PAGES");
    return setting == nullptr || std::strcmp(setting, "0") != 0;
  }();
  return enabled;
#else
  return false;
#endif
}

void prefer_huge_pages([[maybe_unused]] void* data, int64_t bytes) {
  if (bytes < cpu_tuning::kMinHugePageBytes || !huge_pages_enabled()) return;
#ifdef MADV_HUGEPAGE
  const int64_t address = reinterpret_cast<intptr_t>(data);
  const int64_t begin = round_up(address, kHugePage);
  const int64_t end = (address + bytes) / kHugePage * kHugePage;
  // The result is ignored: if the operating system declines, small pages do the same job.
  madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

bool last_cache_is_near() {
#ifdef JAXOPS_X86_KERNELS
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

int64_t max_cached_array_bytes() {
  using namespace cpu_tuning;
#ifdef _SC_LEVEL3_CACHE_SIZE
  // AMD's processors may report the size of all their L3 caches together, so their figure is not
  // used.
  static const int64_t cache_bytes = last_cache_is_near() ? 0 : sysconf(_SC_LEVEL3_CACHE_SIZE);
#else
  constexpr int64_t cache_bytes = 0;
#endif
  return std::clamp(cache_bytes / kCacheBytesPerArrayByte, kAlwaysCachedBytes, kNeverCachedBytes);
}

Scratch::Scratch(int64_t bytes) : is_small_(bytes > 0 && bytes <= kSmallBytes) {
  if (bytes == 0) return;
  const int64_t alignment = bytes < cpu_tuning::kMinHugePageBytes ? kCacheLine : kHugePage;
  if (SpareBlocks& spare = spare_blocks; is_small_ && spare.count > 0) {
    allocation_ = std::move(spare.blocks[--spare.count]);
  } else {
    allocation_.reset(new char[larger(bytes, kSmallBytes) + alignment]);
  }
  aligned_ =
      reinterpret_cast<void*>(round_up(reinterpret_cast<intptr_t>(allocation_.get()), alignment));
  prefer_huge_pages(aligned_, bytes);
}

Scratch::~Scratch() {
  if (!is_small_) return;
  SpareBlocks& spare = spare_blocks;
  if (spare.count < cpu_tuning::kSpareScratchBlocks)
    spare.blocks[spare.count++] = std::move(allocation_);
}

}  // namespace jaxops
