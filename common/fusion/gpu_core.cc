#include "common/fusion/gpu_core.h"

#include <cmath>

#include "common/base/errors.h"
#include "common/fourier/plan.h"
#include "common/math/primes.h"
#include "cuda/device/fft/stages.cuh"
#include "cuda/tuning.h"

namespace jaxops {
namespace {

using namespace cuda_tuning;
using Points = std::vector<ExtendedComplex>;

// Returns how many threads share a butterfly of the prime's stage.
int groups_of(int prime) { return ceil_div(prime / 2, kMaxPrimePairs); }
int pairs_of(int prime) { return ceil_div(prime / 2, groups_of(prime)); }

double cost_of(const Radices& radices) {
  return radices.count ? radices.count + (radices.first() < kMaxRadix) * kCostOfBankConflicts
                       : HUGE_VAL;
}

GpuCore chirp_core(int length, int inputs, int outputs) {
  GpuCore best{length, inputs, outputs, 0, 1, {}, HUGE_VAL};
  // The two ends of a symmetric filter may share a point.
  const int least = larger(inputs + outputs - 1 - (inputs == outputs), 2 * kMaxRadix);
  const int most = 1 << ceil_log2(least);
  for (int padded = least; padded <= most; ++padded) {
    if (!has_radices(padded)) continue;
    const Radices radices = choose_radices(padded);
    // A line must need no more threads than one of the next power of two, which is sure to fit.
    if (padded / radices.first() > most / kMaxRadix) continue;
    const double cost = (2 * cost_of(radices) - kSavedByChirp) * padded / length;
    if (cost < best.cost) best = {length, inputs, outputs, padded, 1, radices, cost};
  }
  return best;
}

// Returns the transform of the points `first[j * stride]`. `roots` has the order `count * stride`.
Points transformed(const ExtendedComplex* first, int count, int stride, const UnitRoots& roots) {
  if (count == 1) return {*first};
  const int radix = largest_prime_factor(count), span = count / radix;
  Points result(count);
  for (int r = 0; r < radix; ++r) {
    const Points part = transformed(first + r * stride, span, stride * radix, roots);
    for (int k = 0; k < count; ++k) result[k] = result[k] + part[k % span] * roots(r * k * stride);
  }
  return result;
}

// Appends the chirp, and the spectrum of its conjugate with the scale of the inverse transform.
void append_chirp(Points& table, const GpuCore& core) {
  const int padded = core.padded;
  const UnitRoots roots(2 * core.length);
  Points filter(padded);
  for (int64_t j = 0; j < core.length; ++j) {
    const ExtendedComplex chirp = table.emplace_back(roots(j * j));
    const ExtendedComplex tap{chirp.re / padded, -chirp.im / padded};
    if (j < core.outputs) filter[j] = tap;
    if (j < core.inputs) filter[(padded - j) % padded] = tap;
  }
  for (const ExtendedComplex& bin : transformed(filter.data(), padded, 1, UnitRoots(padded)))
    table.push_back(bin);
}

}  // namespace

GpuCore gpu_core_of(int64_t length, FftKind kind) {
  const int size = core_length_of(length, kind != FftKind::kComplex);
  const int largest = largest_prime_factor(size), prime = largest > kMaxRadix ? largest : 1;
  const bool has_stages = prime <= kMaxMatrixPrime && has_radices(size / prime);
  const Radices radices = has_stages ? fused_radices(size / prime) : Radices{};
  const double matrix = prime > 1 ? kCostOfPrimeStage + kCostPerMatrixLeg * prime : 0;
  const GpuCore staged{size, size, size, size, prime, radices, cost_of(radices) + matrix};
  if (prime == 1 && radices.count > 0) return staged;
  // A real line of odd length has only half of its bins on one side.
  const int bins = size == length ? size / 2 + 1 : size;
  const GpuCore chirp = chirp_core(size, kind == FftKind::kHalfToReal ? bins : size,
                                   kind == FftKind::kRealToHalf ? bins : size);
  return staged.cost < chirp.cost ? staged : chirp;
}

int GpuCore::threads() const {
  return prime > 1 ? length / prime * groups_of(prime) : padded / radices.first();
}

int GpuCore::slots() const { return line_slots_of(padded, radices.first()); }

std::string GpuCore::type_name() const {
  return is_chirp()  ? concat("ChirpCore<", length, ", ", padded, ", ", inputs, ", ", outputs, ">")
         : prime > 1 ? concat("PrimeCore<", length, ", ", prime, ", ", pairs_of(prime), ">")
                     : concat("StagedCore<", length, ">");
}

Points GpuCore::table() const {
  Points table = stage_twiddles(padded, radices);
  if (is_chirp()) append_chirp(table, *this);
  if (prime > 1) {
    const UnitRoots roots(prime);
    const int64_t count = prime / 2 + groups_of(prime) * pairs_of(prime);
    for (int64_t t = 0; t < count; ++t)
      table.push_back(roots(power_modulo(primitive_root(prime), t, prime)));
  }
  return table;
}

Points stage_twiddles(int length, const Radices& radices) {
  Points twiddles;
  for (int stage = 0; stage < radices.count; ++stage) {
    const StageLayout layout = stage_layout(length, radices, stage);
    const int radix = layout.radix, sub_length = layout.sub_length;
    const UnitRoots roots(sub_length * radix);
    for (int index = 0; index < twiddle_count(radix, sub_length); ++index) {
      const int row = index / kTwiddleGroup, output = row % (radix - 1) + 1;
      const int offset = row / (radix - 1) * kTwiddleGroup + index % kTwiddleGroup;
      twiddles.push_back(roots(output * offset));
    }
  }
  return twiddles;
}

}  // namespace jaxops
