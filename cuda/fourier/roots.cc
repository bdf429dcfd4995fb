#include "cuda/fourier/roots.h"

#include <tuple>

#include "common/base/lru_cache.h"
#include "common/fusion/gpu_core.h"
#include "cuda/runtime/runtime.h"

namespace jaxops {
namespace {

constexpr size_t kMaxCachedTables = 256;
constexpr int64_t kMaxCachedBytes = 128 << 20;

// A table's order or length, its count or 0 for a core, the kind of a core, and its precision.
using Key = std::tuple<int64_t, int64_t, FftKind, bool>;

// Returns the table with that key. If it is new, fill(bytes) writes its contents.
template <class Fill>
std::shared_ptr<const Roots> cached(const Key& key, Fill fill) {
  return per_device<LruCache<Key, const Roots>>(kMaxCachedTables, kMaxCachedBytes).get(key, [&] {
    std::vector<char> bytes;
    fill(bytes);
    return std::make_shared<const Roots>(Roots{upload(bytes), static_cast<int64_t>(bytes.size())});
  });
}

}  // namespace

void append_rounded(std::vector<char>& bytes, ExtendedComplex value, bool double_precision) {
  for (long double part : {value.re, value.im}) {
    double_precision ? append(bytes, static_cast<double>(part))
                     : append(bytes, static_cast<float>(part));
  }
}

std::shared_ptr<char> upload(const std::vector<char>& bytes) {
  void* pointer;
  // A core of a single stage has an empty table.
  check(cudaMalloc(&pointer, larger(bytes.size(), 1)), "allocating twiddle factors");
  std::shared_ptr<char> memory(static_cast<char*>(pointer),
                               [device = current_device()](char* data) {
                                 release_on_device(device, [data] { cudaFree(data); });
                               });
  const auto stream = private_stream();
  check(cudaMemcpyAsync(pointer, bytes.data(), bytes.size(), cudaMemcpyHostToDevice, stream.get()),
        "uploading twiddle factors");
  check(cudaStreamSynchronize(stream.get()), "uploading twiddle factors");
  return memory;
}

std::shared_ptr<const Roots> Roots::get(int64_t order, int64_t count, bool double_precision) {
  return cached({order, count, FftKind::kComplex, double_precision}, [&](std::vector<char>& bytes) {
    const UnitRoots roots(order);
    for (int64_t k = 0; k < count; ++k) append_rounded(bytes, roots(k), double_precision);
  });
}

std::shared_ptr<const Roots> Roots::of_core(int64_t length, FftKind kind, bool double_precision) {
  return cached({length, 0, kind, double_precision}, [&](std::vector<char>& bytes) {
    for (ExtendedComplex entry : gpu_core_of(length, kind).table())
      append_rounded(bytes, entry, double_precision);
  });
}

}  // namespace jaxops
