#include "cuda/runtime/runtime.h"

#include <charconv>
#include <cstdlib>
#include <cstring>

#include "common/math/integers.h"

namespace jaxops {
namespace {

// Returns the value of JAXOPS_SHARED_KIB, or a number above any GPU's if it is unset or empty.
int64_t read_shared_kib() {
  constexpr int64_t kFewest = kDefaultSharedBytes >> 10, kUnlimited = 1 << 20;
  const char* const text = std::getenv("JAXOPS_SHARED_KIB");
  if (text == nullptr || *text == '\0') return kUnlimited;
  const char* const end = text + std::strlen(text);
  int64_t kib = 0;
  require(std::from_chars(text, end, kib).ptr == end && kib >= kFewest,
          "JAXOPS_SHARED_KIB must be an integer of at least ", kFewest, ", got '", text, "'");
  return smaller(kib, kUnlimited);
}

}  // namespace

int max_shared_bytes() {
  static const int64_t limit = read_shared_kib() << 10;
  return smaller(device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin), limit);
}

}  // namespace jaxops
