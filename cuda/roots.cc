#include "cuda/roots.h"

#include <cmath>
#include <tuple>

#include "common/lru_cache.h"
#include "cuda/runtime.h"

namespace jaxops {
namespace {

constexpr size_t kMaxCachedTables = 256;
constexpr int64_t kMaxCachedBytes = 128 << 20;

}  // namespace

void append_root(std::vector<char>& bytes, int64_t k, int64_t order, bool double_precision) {
  const long double angle = -2 * std::acos(-1.0L) * k / order;
  const long double cosine = 4 * k % (2 * order) == order ? 0 : std::cos(angle);
  const long double sine = 2 * k % order == 0 ? 0 : std::sin(angle);
  for (long double part : {cosine, sine}) {
    double_precision ? append(bytes, static_cast<double>(part))
                     : append(bytes, static_cast<float>(part));
  }
}

std::shared_ptr<char> upload(const std::vector<char>& bytes) {
  void* pointer;
  check(cudaMalloc(&pointer, bytes.size()), "allocating twiddle factors");
  // cudaFree waits for the device, so kernels that are still queued are safe.
  std::shared_ptr<char> memory(static_cast<char*>(pointer), cudaFree);
  cudaStream_t stream;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
  const std::shared_ptr<CUstream_st> owner(stream, cudaStreamDestroy);
  check(cudaMemcpyAsync(pointer, bytes.data(), bytes.size(), cudaMemcpyHostToDevice, stream),
        "uploading twiddle factors");
  check(cudaStreamSynchronize(stream), "uploading twiddle factors");
  return memory;
}

std::shared_ptr<const Roots> Roots::get(int64_t order, int64_t count, bool double_precision) {
  using Key = std::tuple<int, int64_t, int64_t, bool>;
  // Never destroyed: at exit, the driver may be gone first.
  static auto& cache = *new LruCache<Key, const Roots>(kMaxCachedTables, kMaxCachedBytes);
  return cache.get({current_device(), order, count, double_precision}, [&] {
    std::vector<char> bytes;
    for (int64_t k = 0; k < count; ++k) append_root(bytes, k, order, double_precision);
    return std::make_shared<const Roots>(Roots{upload(bytes), static_cast<int64_t>(bytes.size())});
  });
}

}  // namespace jaxops
