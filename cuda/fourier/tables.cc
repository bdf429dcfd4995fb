#include "cuda/fourier/tables.h"

#include <utility>

#include "common/base/lru_cache.h"
#include "common/fusion/gpu_core.h"
#include "cuda/device/fft/stages.cuh"
#include "cuda/fourier/roots.h"
#include "cuda/runtime/runtime.h"

namespace jaxops {
namespace {

constexpr size_t kMaxCachedLengths = 256;
constexpr int64_t kMaxCachedBytes = 32 << 20;

}  // namespace

std::shared_ptr<const FftTables> FftTables::get(int length, bool double_precision) {
  auto& cache = per_device<LruCache<std::pair<int, bool>, const FftTables>>(kMaxCachedLengths,
                                                                            kMaxCachedBytes);
  return cache.get({length, double_precision},
                   [&] { return std::make_shared<const FftTables>(length, double_precision); });
}

FftTables::FftTables(int length, bool double_precision)
    : length(length), radices(choose_radices(length)) {
  std::vector<char> bytes;
  std::vector<StageLayout> stages;
  for (int i = 0; i < radices.count; ++i) stages.push_back(stage_layout(length, radices, i));
  for (ExtendedComplex twiddle : stage_twiddles(length, radices))
    append_rounded(bytes, twiddle, double_precision);
  const size_t half_start = bytes.size();
  const UnitRoots roots(2 * length);
  for (int k = 0; k <= length / 2; ++k) append_rounded(bytes, roots(k), double_precision);
  const size_t slots_start = bytes.size();
  for (int k = 0; k < length; ++k) {
    int slot = 0, digits = k;
    for (const StageLayout& stage : stages) {
      slot += digits % stage.radix * stage.stride;
      digits /= stage.radix;
    }
    append(bytes, static_cast<uint16_t>(slot));
  }

  memory_ = upload(bytes);
  bytes_ = static_cast<int64_t>(bytes.size());
  twiddles = memory_.get();
  half_twiddles = memory_.get() + half_start;
  output_slots = reinterpret_cast<const uint16_t*>(memory_.get() + slots_start);
}

}  // namespace jaxops
