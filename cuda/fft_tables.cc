#include "cuda/fft_tables.h"

#include <cmath>
#include <cstring>
#include <tuple>

#include "common/lru_cache.h"
#include "common/radices.h"
#include "cuda/runtime.h"

namespace jaxops {
namespace {

constexpr size_t kMaxCachedLengths = 256;
constexpr int64_t kMaxCachedBytes = 32 << 20;

template <class T>
void append(std::vector<char>& bytes, T value) {
  bytes.resize(bytes.size() + sizeof(T));
  std::memcpy(&bytes[bytes.size() - sizeof(T)], &value, sizeof(T));
}

// Appends exp(-2 pi i k / n).
void append_root(std::vector<char>& bytes, int k, int n, bool double_precision) {
  const long double angle = -2 * std::acos(-1.0L) * k / n;
  const long double cosine = 4 * k % (2 * n) == n ? 0 : std::cos(angle);
  const long double sine = 2 * k % n == 0 ? 0 : std::sin(angle);
  for (long double part : {cosine, sine}) {
    double_precision ? append(bytes, static_cast<double>(part))
                     : append(bytes, static_cast<float>(part));
  }
}

// Waits for the copy alone, on a stream of its own, so XLA's stream is never synchronised.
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

}  // namespace

std::shared_ptr<const FftTables> FftTables::get(int length, bool double_precision) {
  // Never destroyed: at exit, the driver may be gone first.
  static auto& cache = *new LruCache<std::tuple<int, int, bool>, const FftTables>(kMaxCachedLengths,
                                                                                  kMaxCachedBytes);
  return cache.get({current_device(), length, double_precision},
                   [&] { return std::make_shared<const FftTables>(length, double_precision); });
}

FftTables::FftTables(int length, bool double_precision)
    : length(length), radices(choose_radices(length)) {
  std::vector<char> bytes;
  int span = length;
  for (int radix : radices) {
    span /= radix;
    for (int index = 0; index < twiddle_count(radix, span); ++index) {
      const int row = index / kTwiddleGroup, output = row % (radix - 1) + 1;
      const int offset = row / (radix - 1) * kTwiddleGroup + index % kTwiddleGroup;
      append_root(bytes, output * offset, span * radix, double_precision);
    }
  }
  const size_t half_start = bytes.size();
  for (int k = 0; k <= length / 2; ++k) append_root(bytes, k, 2 * length, double_precision);
  const size_t slots_start = bytes.size();
  for (int k = 0; k < length; ++k) {
    int slot = 0, digits = k;
    span = length;
    for (size_t stage = 0; stage < radices.size(); ++stage) {
      span /= radices[stage];
      slot += digits % radices[stage] * (stage == 0 ? part_pitch_of(span) : span);
      digits /= radices[stage];
    }
    append(bytes, static_cast<uint16_t>(slot));
  }

  memory_ = upload(bytes);
  bytes_ = static_cast<int64_t>(bytes.size());
  twiddles = memory_.get();
  half_twiddles = memory_.get() + half_start;
  slots = reinterpret_cast<const uint16_t*>(memory_.get() + slots_start);
}

}  // namespace jaxops
