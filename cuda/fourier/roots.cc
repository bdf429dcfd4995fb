#include "cuda/fourier/roots.h"

#include <cmath>
#include <tuple>

#include "common/base/lru_cache.h"
#include "common/math/complex.h"
#include "cuda/runtime/runtime.h"

namespace jaxops {
namespace {

constexpr size_t kMaxCachedTables = 256;
constexpr int64_t kMaxCachedBytes = 128 << 20;

Complex<long double> root(int64_t k, int64_t order) {
  const long double angle = -2 * std::acos(-1.0L) * k / order;
  return {4 * k % (2 * order) == order ? 0 : std::cos(angle),
          2 * k % order == 0 ? 0 : std::sin(angle)};
}

void append_rounded(std::vector<char>& bytes, Complex<long double> value, bool double_precision) {
  for (long double part : {value.re, value.im}) {
    double_precision ? append(bytes, static_cast<double>(part))
                     : append(bytes, static_cast<float>(part));
  }
}

// Computes each root as the product of a coarse and a fine one, since a sine and a cosine for every
// entry of a long table would take seconds.
std::vector<char> root_table(int64_t order, int64_t count, bool double_precision) {
  constexpr int64_t kFineRoots = 1024;
  std::vector<Complex<long double>> fine;
  for (int64_t k = 0; k < smaller(count, kFineRoots); ++k) fine.push_back(root(k, order));
  std::vector<char> bytes;
  bytes.reserve(count * (double_precision ? 16 : 8));
  for (int64_t first = 0; first < count; first += kFineRoots) {
    const Complex<long double> coarse = root(first, order);
    for (int64_t k = 0; k < smaller(count - first, kFineRoots); ++k) {
      append_rounded(bytes, coarse * fine[k], double_precision);
    }
  }
  return bytes;
}

}  // namespace

void append_root(std::vector<char>& bytes, int64_t k, int64_t order, bool double_precision) {
  append_rounded(bytes, root(k, order), double_precision);
}

std::shared_ptr<char> upload(const std::vector<char>& bytes) {
  void* pointer;
  check(cudaMalloc(&pointer, bytes.size()), "allocating twiddle factors");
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
  using Key = std::tuple<int64_t, int64_t, bool>;
  auto& cache = per_device<LruCache<Key, const Roots>>(kMaxCachedTables, kMaxCachedBytes);
  return cache.get({order, count, double_precision}, [&] {
    const std::vector<char> bytes = root_table(order, count, double_precision);
    return std::make_shared<const Roots>(Roots{upload(bytes), static_cast<int64_t>(bytes.size())});
  });
}

}  // namespace jaxops
